"""Queries on the table of bucket posteriors."""

from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from probbot.report.page.formats import split_bucket_name
from streams.dashboard.queries import BucketSearchQuery

_SORT_KEYS = {
    "level": ("level", "ascending"),
    "gap": ("gap", "descending"),
    "trials": ("n", "descending"),
}


def add_gap_column(posteriors: pa.Table) -> pa.Table:
    """Append `gap`: the mean price's distance outside the credible interval, negative inside it."""
    below = pc.subtract(posteriors["low"], posteriors["price"])
    above = pc.subtract(posteriors["price"], posteriors["high"])
    return posteriors.append_column("gap", pc.max_element_wise(below, above))


def search_buckets(posteriors: pa.Table, query: BucketSearchQuery) -> dict[str, Any]:
    """Return one page of the buckets that match `query`, and the total number of matches."""
    matches = posteriors
    if query.level is not None:
        matches = matches.filter(pc.equal(matches["level"], query.level))
    for term in query.terms:
        matches = matches.filter(pc.match_substring(matches["bucket"], term, ignore_case=True))
    order = pc.sort_indices(matches, [_SORT_KEYS[query.sort], ("bucket", "ascending")])
    page = matches.take(order[query.offset : query.offset + query.limit])
    return {"total": len(matches), "rows": page.to_pylist()}


def get_bucket_path(posteriors: pa.Table, bucket: str) -> list[dict[str, Any]]:
    """Return the rows of `bucket` and its ancestors in the hierarchy, coarsest first."""
    names = list(accumulate(split_bucket_name(bucket), "{},{}".format))
    matches = posteriors.filter(pc.is_in(posteriors["bucket"], pa.array(names, pa.string())))
    rows: list[dict[str, Any]] = matches.sort_by("level").to_pylist()
    return rows
