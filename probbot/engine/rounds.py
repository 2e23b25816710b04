"""The values that the planner, the shards and the model exchange in a round."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from probbot.runtime.hashing import Key
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.state import Change
from probbot.schema.rows import CONTEXT, FILL, RESULT, TRIAL
from probbot.schema.shard_tables import EXPOSURE, KEY

PLAN_DTYPES = {
    "header": define_row_type(("round_number", "i8"), ("last_epoch", "i8"), ("has_round", "?")),
    "results": RESULT,
}
DELTA_DTYPES = {
    "trials": TRIAL,
    "fills": FILL,
    "contexts": CONTEXT,
    "exposure": EXPOSURE,
    "claims": KEY,
    "releases": KEY,
}


@dataclass(frozen=True)
class Plan:
    """How far the shards may advance with the snapshot that `round_number` rounds have made."""

    round_number: int
    last_epoch: int
    """The last epoch that they may price."""
    results: Rows | None = None
    """If not None, a round with these results follows `last_epoch`."""

    def to_arrays(self) -> Change:
        header = self.round_number, self.last_epoch, self.results is not None
        results = np.zeros(0, RESULT) if self.results is None else self.results
        return {"header": np.array([header], PLAN_DTYPES["header"]), "results": results}

    @classmethod
    def from_arrays(cls, arrays: Change) -> Self:
        round_number, last_epoch, has_round = arrays["header"].item(0)
        return cls(round_number, last_epoch, arrays["results"].copy() if has_round else None)


@dataclass(frozen=True)
class Delta:
    """One shard's contribution to a round. Observations are ordered by their events' keys."""

    partition: int
    next_due: int
    """The earliest time at which an observation that the shard still holds becomes due."""
    labels: dict[Key, str]
    """The text of the feature codes in `contexts`."""
    trials: Rows
    fills: Rows
    contexts: Rows
    exposure: Rows
    claims: Rows
    """The keys of the events and markets that the shard has first seen since the last round."""
    releases: Rows
    """The keys of those that it has evicted."""


class Observations(NamedTuple):
    """What the model learned in a round."""

    trials: Rows
    fills: Rows
