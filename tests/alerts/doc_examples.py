"""The Python examples in docs/alerts.md."""

import re
from pathlib import Path


def read_example(substring):
    """Return the source of the first example that contains `substring`."""
    page = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    return next(block for block in blocks if substring in block)


def run_example(substring):
    """Execute the first example that contains `substring`, and return its globals."""
    example_globals = {}
    exec(read_example(substring), example_globals)
    return example_globals
