"""Rendering of a backtest's HTML report."""

import math
from collections.abc import Sequence

from probbot.report.page.formats import split_bucket_name
from probbot.report.page.templating import create_environment
from probbot.report.summary import Bucket, Slope, Summary

_MAX_BUCKETS = 300


def render(summary: Summary) -> str:
    """Render `summary` as one self-contained HTML page, with no script."""
    return (
        create_environment()
        .get_template("report.html")
        .render(
            summary,
            buckets=_drop_duplicate_buckets(summary["buckets"][:_MAX_BUCKETS]),
            slopes=_drop_duplicate_slopes(summary["slopes"]),
        )
    )


def _drop_duplicate_buckets(buckets: Sequence[Bucket]) -> list[Bucket]:
    """Drop each bucket that has all its parent's trials, as when a feature has only one level."""
    trial_counts = {row["bucket"]: row["n"] for row in buckets}

    def is_duplicate(row: Bucket) -> bool:
        parent = ",".join(split_bucket_name(row["bucket"])[:-1])
        return math.isclose(trial_counts.get(parent, math.nan), row["n"])

    return [row for row in buckets if not is_duplicate(row)]


def _drop_duplicate_slopes(slopes: Sequence[Slope]) -> list[Slope]:
    """Of slopes for the same trades, such as all categories and the only one, keep the last."""
    return list({(row["trades"], round(row["slope"], 9)): row for row in slopes}.values())
