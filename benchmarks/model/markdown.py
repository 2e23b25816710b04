"""Printing Markdown tables."""


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_target(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
