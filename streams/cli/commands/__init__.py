"""One module per command. Each has a Typer `app` and defers its imports, so --help is fast."""
