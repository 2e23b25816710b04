"""Simulation of a bankroll that places the signals' stakes."""

import numpy as np
from numpy.typing import NDArray

from probbot.report.summary import Bankroll
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows
from probbot.schema.rows import DAY
from probbot.settings.money import MoneySettings

Floats = NDArray[np.float64]

_MAX_CURVE_POINTS = 1000
_MIN_DAYS_TO_ANNUALISE = 30


def simulate_bankroll(fills: Rows, start_ts: int, end_ts: int, money: MoneySettings) -> Bankroll:
    """Simulate a bankroll of 1 over settled FILL rows, sorted by `at`.

    `start_ts` and `end_ts` bound the data. Each stake is scaled by the filled fraction of its paper
    order. Profits are not reinvested, since an illiquid market would not fill larger orders.
    """
    unit_costs = fills["price"] + fills["fee"]
    costs, is_staked = unit_costs * fills["contracts"], fills["stake"] > 0
    day_count = (end_ts - start_ts) / DAY
    result = Bankroll(
        days=[],
        values=[],
        total_return=0.0,
        annual_return=None,
        max_drawdown=0.0,
        capacity=float(costs[is_staked].sum()) / max(day_count, 1),
        paper_capacity=float(costs.sum()) / max(day_count, 1),
    )
    if not is_staked.any():
        return result
    fill_times, settlement_times = fills["ts"][is_staked], fills["effective_at"][is_staked]
    requested_stakes = (fills["stake"] * fills["contracts"] / money.order_size)[is_staked]
    returns = ((fills["result"] == fills["side"]) / unit_costs - 1)[is_staked]
    fill_order = np.lexsort((fills["key"][is_staked], fill_times))
    stakes = np.zeros(len(requested_stakes))
    _allocate_stakes(
        fill_order, fill_times, settlement_times, requested_stakes, returns, money.total_cap, stakes
    )

    values = np.r_[1, 1 + np.cumsum(stakes * returns)]
    result["total_return"] = float(values[-1] - 1)
    if day_count >= _MIN_DAYS_TO_ANNUALISE:
        result["annual_return"] = result["total_return"] * 365.25 / day_count

    # Simultaneous settlements have no order, so only the value after the last of them counts.
    net_values = values[np.r_[True, np.diff(settlement_times) > 0, True]]
    result["max_drawdown"] = float((1 - net_values / np.maximum.accumulate(net_values)).max())

    first_day, last_day = start_ts // DAY, max(end_ts, settlement_times[-1]) // DAY
    point_count = min(_MAX_CURVE_POINTS, last_day - first_day + 1)
    days = np.unique(np.linspace(first_day, last_day, point_count).round())
    result["days"] = days.astype(np.int64).astype("datetime64[D]").astype(str).tolist()
    result["values"] = values[np.searchsorted(settlement_times // DAY, days, "right")].tolist()
    return result


@compile_kernel
def _allocate_stakes(
    fill_order: NDArray[np.intp],
    fill_times: NDArray[np.int64],
    settlement_times: NDArray[np.int64],
    requested_stakes: Floats,
    returns: Floats,
    total_cap: float,
    stakes: Floats,
) -> None:
    """Write `stakes`: each request, scaled down by net losses and limited by `total_cap`."""
    value, exposure, settled_count = 1.0, 0.0, 0
    for index in fill_order:
        while (
            settled_count < len(settlement_times)
            and settlement_times[settled_count] <= fill_times[index]
        ):
            value += stakes[settled_count] * returns[settled_count]
            exposure -= stakes[settled_count]
            settled_count += 1
        capital = min(value, 1.0)
        available = total_cap * capital - exposure
        stakes[index] = max(0.0, min(requested_stakes[index] * capital, available))
        exposure += stakes[index]
