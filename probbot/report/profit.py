"""The profit of settled fills, with a cluster-robust confidence interval."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from probbot.report.summary import Profit
from probbot.runtime.rows import Rows, view_as_opaque
from probbot.settings.money import MoneySettings
from probbot.trading.fill_aggregator import (
    CLAIMED,
    CONTRACTS,
    EXPECTED,
    PROFIT,
    FillAggregator,
    estimate_profit_variance,
)

_CHUNK_ROWS = 1 << 16
_MIN_EFFECTIVE_GROUPS = 3


def estimate_profit(fills: Rows, is_selected: NDArray[np.bool_], money: MoneySettings) -> Profit:
    """Estimate the profit of `fills[is_selected]`. `fills` are settled FILL rows sorted by `at`."""
    fills = view_as_opaque(fills)[is_selected].view(fills.dtype)
    result = Profit(
        fills=len(fills),
        events=len(np.unique(fills["event"])),
        contracts=0.0,
        dollars=0.0,
        claimed=None,
        expected=None,
        earned=None,
        se=None,
        low=None,
        high=None,
        enough=False,
    )
    if not len(fills):
        return result
    accumulator = FillAggregator()
    for start in range(0, len(fills), _CHUNK_ROWS):
        chunk = fills[start : start + _CHUNK_ROWS]
        accumulator.add(chunk, np.ones(len(chunk), np.int64), np.ones(len(chunk)))
    _, sums = accumulator.get_sums()
    variance, effective_events, effective_periods = (
        float(column[0]) for column in estimate_profit_variance(sums)
    )
    contracts = result["contracts"] = float(sums[0, CONTRACTS])
    result["dollars"] = float(sums[0, PROFIT])
    result["claimed"] = float(sums[0, CLAIMED]) / contracts
    result["expected"] = float(sums[0, EXPECTED]) / contracts
    earned = result["earned"] = result["dollars"] / contracts
    result["enough"] = (
        effective_events >= money.min_events and effective_periods >= money.min_periods
    )
    if (group_count := min(effective_events, effective_periods)) >= _MIN_EFFECTIVE_GROUPS:
        standard_error = (variance * group_count / (group_count - 1)) ** 0.5 / contracts
        margin = float(stdtrit(group_count - 1, 0.975)) * standard_error
        result["se"] = standard_error
        result["low"], result["high"] = max(earned - margin, -1), min(earned + margin, 1)
    return result
