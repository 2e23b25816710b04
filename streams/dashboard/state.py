"""The dashboard's interface to the engine's state."""

from typing import Any, Protocol

import pyarrow as pa


class StateReader(Protocol):
    """Read access to the engine's state, in Redis or in this process.

    Every method may block, must be thread-safe, and raises `ProbbotError` during an outage.
    """

    def get_status(self) -> dict[str, Any]:
        """Return the counts and the health of the feeds and workers, as `probbot status` does."""

    def get_posteriors(self) -> pa.Table:
        """Return one row for each bucket."""

    def get_scores(self) -> dict[str, Any]:
        """Return the running scores of the model and of the market price."""

    def get_track_record(self) -> dict[str, Any]:
        """Return the summary of the paper-trading track record."""

    def explain_market(self, market: str, venue: str | None = None) -> list[dict[str, Any]]:
        """Return how the newest trade of `market` was priced, for each matching venue."""
