"""`python -m streams` is the `probbot` command."""

from streams.cli.main import run

run()
