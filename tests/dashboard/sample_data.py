"""Simulated input for the tests of the dashboard and the report."""

from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from probbot.history.simulate import preset, simulate

MARKUP_TEXT = """"'></style></svg><img src=x onerror=window.hacked=1>{{7*7}}&amp;"""
"""Text that adds an image and sets `window.hacked` if a page fails to escape it."""


@cache
def simulate_history():
    """Return trades and resolutions with a strong bias, and markup in titles and categories."""
    simulation = simulate(preset("demo", events=2000, days=40, trades_per_event=10))
    trades = simulation.trades
    categories = pc.replace_substring(trades["category"], "Weather", MARKUP_TEXT + ", and rain")
    titles = pa.repeat(MARKUP_TEXT + "W" * 300, len(trades))
    trades = trades.drop_columns(["truth", "category", "title"])
    trades = trades.append_column("category", categories).append_column("title", titles)
    return trades, simulation.resolutions
