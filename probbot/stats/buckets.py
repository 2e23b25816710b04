"""Wins and trials in a hierarchy of buckets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from probbot.errors import InvalidInput
from probbot.stats import checks
from probbot.stats.beta import Beta
from probbot.stats.checks import Floats, Numbers, unwrap_scalar
from probbot.stats.levels import (
    Cuts,
    Features,
    bucket_keys,
    encode_levels,
    is_single_row,
    to_arrow_columns,
)
from probbot.stats.pooling import pool
from probbot.stats.priors import LAPLACE


class Evidence(NamedTuple):
    """A bucket's name and counts, or arrays of them."""

    bucket: Numbers
    wins: Numbers
    trials: Numbers


@dataclass(frozen=True)
class _DepthCounts:
    """The buckets at one depth. A code is parent_index × len(level_names) + level_index."""

    level_names: pa.Array
    codes: pa.Array
    wins: Floats
    trials: Floats


class Buckets:
    """Outcomes counted by their features, coarsest first. Each row is one trial.

    >>> buckets = Buckets(
    ...     {"league": ["major"] * 10 + ["minor"] * 2, "home": [True, False] * 6},
    ...     won=[1, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 1],
    ... )
    >>> buckets.fallback({"league": "major", "home": True}, min_trials=5)
    Evidence(bucket='league=major/home=true', wins=4.0, trials=5.0)
    >>> buckets.fallback({"league": ["major", "minor"], "home": True}).bucket.tolist()
    ['league=major', 'all']
    """

    def __init__(
        self,
        features: Features,
        won: ArrayLike,
        cuts: Cuts | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        """`cuts` bin numeric features into ranges; `weights` may be decay factors."""
        outcomes = checks.require_probability("won", won).ravel()
        trials = checks.require_weights(weights, len(outcomes))
        wins = trials * outcomes
        self.features = tuple(features)
        self._cuts = dict(cuts or {})
        self._root_counts = np.array([wins.sum()]), np.array([trials.sum()])
        self._depths: list[_DepthCounts] = []
        bucket_index = np.zeros(len(outcomes), np.int64)
        for name, values in zip(features, to_arrow_columns(features), strict=True):
            if len(values) != len(outcomes):
                raise InvalidInput(f"{name!r} has {len(values)} rows and won has {len(outcomes)}")
            level_names, level_index = encode_levels(name, values, self._cuts)
            codes = pa.array(bucket_index * len(level_names) + level_index).dictionary_encode()
            bucket_index = codes.indices.to_numpy().astype(np.int64)
            sums = (np.bincount(bucket_index, x).astype(np.float64) for x in (wins, trials))
            self._depths.append(_DepthCounts(level_names, codes.dictionary, *sums))

    def get_counts(self, depth: int | None = None) -> tuple[Floats, Floats]:
        """Return the wins and trials of every bucket of the first `depth` features, or of all."""
        depths = self._depths[:depth]
        return (depths[-1].wins, depths[-1].trials) if depths else self._root_counts

    def path(self, where: Features) -> list[Evidence]:
        """Return the buckets that contain `where`, root first. An unseen bucket has zero counts.

        `where` maps the first features of the hierarchy to scalars or to columns.
        """
        path = []
        for depth, index in enumerate(self._find_bucket_indices(where)):
            key = bucket_keys({name: where[name] for name in self.features[:depth]}, self._cuts)
            # An unseen bucket's index of −1 selects the appended 0.
            wins, trials = (np.append(sums, 0)[index] for sums in self.get_counts(depth))
            keys = np.broadcast_to(np.array(key, object), index.shape)
            path.append(Evidence(unwrap_scalar(keys), unwrap_scalar(wins), unwrap_scalar(trials)))
        return path

    def fallback(self, where: Features, min_trials: float = 8) -> Evidence:
        """Return the finest bucket on the path with at least `min_trials`, or else the root."""
        threshold = checks.require_non_negative("min_trials", min_trials)
        selected, *descendants = self.path(where)
        for descendant in descendants:
            has_min_trials = descendant.trials >= threshold
            fields = zip(descendant, selected, strict=True)
            selected = Evidence(
                *(unwrap_scalar(np.where(has_min_trials, new, old)) for new, old in fields)
            )
        return selected

    def pooled(self, where: Features, prior: Beta = LAPLACE) -> Beta:
        """Return the finest bucket's posterior, with each depth pooled towards its parents."""
        query_index, *indices_by_depth = self._find_bucket_indices(where)
        posteriors = prior.update(*self._root_counts)
        for depth, index in zip(self._depths, indices_by_depth, strict=False):
            # Append one bucket with zero trials to each parent that has an unseen queried child.
            is_unseen = index < 0
            unseen_parents, unseen_offset = np.unique_inverse(query_index[is_unseen])
            seen_parents = depth.codes.to_numpy() // max(len(depth.level_names), 1)
            wins, trials = (
                np.pad(sums, (0, len(unseen_parents))) for sums in (depth.wins, depth.trials)
            )
            posteriors = pool(wins, trials, posteriors, np.append(seen_parents, unseen_parents))
            query_index = index.copy()
            query_index[is_unseen] = len(depth.wins) + unseen_offset
        return Beta(posteriors.alpha[query_index], posteriors.beta[query_index])

    def _find_bucket_indices(self, where: Features) -> list[NDArray[np.int64]]:
        """Return each row's bucket index at each depth, root first; −1 for an unseen bucket."""
        names = self.features[: len(where)]
        if set(where) != set(names):
            raise InvalidInput(
                f"where must have the first features of ({', '.join(self.features)}), "
                f"not ({', '.join(where)})"
            )
        columns = to_arrow_columns({name: where[name] for name in names})
        indices = [np.zeros(len(columns[0]) if columns else 1, np.int64)]
        for name, values, depth in zip(names, columns, self._depths, strict=False):
            query_levels, query_level_index = encode_levels(name, values, self._cuts)
            level_index = _find_indices(query_levels, depth.level_names)[query_level_index]
            codes = np.where(
                level_index < 0, -1, indices[-1] * len(depth.level_names) + level_index
            )
            indices.append(_find_indices(pa.array(codes), depth.codes))
        return [index.reshape(()) for index in indices] if is_single_row(where) else indices


def _find_indices(values: pa.Array, value_set: pa.Array) -> NDArray[np.int64]:
    return np.array(pc.index_in(values, value_set).fill_null(-1), np.int64)
