"""The trend's free parameters, and the linear map from them to the groups' coefficients."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probbot.model.curves import BASIS_NAMES, BASIS_SIZE, Floats
from probbot.settings.model import ModelSettings

_GLOBAL_ODDS, _LOCAL_ODDS = 0.2, 0.03
"""The prior odds of being nonzero, for a parameter that affects all trades or only a few."""


@dataclass(frozen=True)
class TrendDesign:
    """The parameters of each basis function: one overall, one linear contrast for each ordered
    feature, and one for each feature value.
    """

    loadings: Floats
    """The groups' coefficients are `loadings @ parameters`."""
    families: NDArray[np.int64]
    """By parameter, `block * BASIS_SIZE + basis`. Block 0 is overall, block 1 + k has the values
    of feature k, and block 1 + feature count + k its linear contrast."""
    prior_odds: Floats
    """By family, the prior odds that a parameter is nonzero."""
    is_identified: NDArray[np.bool_]
    """By group. False for a feature's only value, which is collinear with group 0."""


def build_design(settings: ModelSettings, groups: NDArray[np.int64]) -> TrendDesign:
    """Return the design for `groups`, which has a row (feature index, code) for each group."""
    feature_indices, codes = groups.T
    feature_count, indicators = len(settings.features), np.eye(len(groups))
    value_counts = np.bincount(feature_indices + 1)[feature_indices + 1]
    is_identified = (value_counts > 1) | (feature_indices < 0)
    columns, blocks = [indicators[0]], [0]
    for feature_index, name in enumerate(settings.features):
        cut_count = 1 if name == "taker" else len(settings.get_cuts(name))
        has_value = (feature_indices == feature_index) & (codes != 0)
        if cut_count and np.count_nonzero(has_value) > 1:
            # The contrast runs from −1 in the lowest bin to 1 in the highest.
            columns.append(np.where(has_value, 2 * (codes - 1.0) / cut_count - 1, 0))
            blocks.append(1 + feature_count + feature_index)
    for group in np.flatnonzero(is_identified)[1:]:
        columns.append(indicators[group])
        blocks.append(1 + feature_indices[group])
    prior_odds = np.full((1 + 2 * feature_count, BASIS_SIZE), _GLOBAL_ODDS)
    prior_odds[1 : 1 + feature_count] = prior_odds[:, BASIS_NAMES.index("boundary")] = _LOCAL_ODDS
    families = np.array(blocks)[:, None] * BASIS_SIZE + np.arange(BASIS_SIZE)
    loadings = np.kron(np.transpose(columns), np.eye(BASIS_SIZE))
    return TrendDesign(loadings, families.ravel(), prior_odds.ravel(), is_identified)
