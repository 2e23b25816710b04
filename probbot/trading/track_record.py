"""The track record: the profit of past paper fills, and the expected profit of new ones."""

from typing import Any

import numpy as np

from probbot.runtime.rows import Rows
from probbot.runtime.state import ArrayState, StatePart
from probbot.schema.rows import DAY, MAKE, TAKE
from probbot.settings.durations import to_microseconds
from probbot.settings.engine import Settings
from probbot.trading.fees import build_schedule_rows
from probbot.trading.fill_aggregator import (
    CLAIMED,
    CONTRACTS,
    EXPECTED,
    FILLS,
    PROFIT,
    FillAggregator,
    estimate_profit_variance,
)
from probbot.trading.order_context import (
    ALL_CATEGORIES,
    OrderContext,
    build_settings_row,
    make_segment_key,
)
from probbot.trading.profit_model import PROFIT_POSTERIOR, fit_profit_model


class TrackRecord:
    """Sums settled fills by role and category, and refits the profit model once a day."""

    def __init__(self, settings: Settings) -> None:
        money = self._money = settings.money
        self._refresh = to_microseconds(settings.time.refresh)
        self._horizon = to_microseconds(settings.time.horizon)
        self._half_life_days = np.inf if money.half_life == "none" else money.half_life / 86400
        self._aggregator = FillAggregator()
        self._day = ArrayState(np.zeros(1, np.int64))
        self._posteriors = ArrayState(np.zeros(0, PROFIT_POSTERIOR), resizable=True)
        self.parts: dict[str, StatePart] = {"day": self._day, "posteriors": self._posteriors}
        self.parts |= self._aggregator.parts
        self.order_context = OrderContext(
            build_settings_row(money), build_schedule_rows(money.fees), self._posteriors.array
        )
        self.can_stake = False

    def reset_derived_state(self) -> None:
        """Reset the state that is derived from `parts`. Call this after loading them."""
        self.order_context = self.order_context._replace(profit_posteriors=self._posteriors.array)
        self.can_stake = bool(self._posteriors.array["allows_stake"].any())

    def update(self, boundary: int, fills: Rows) -> None:
        """Add settled `fills`, and refit if `boundary` is the first of its day."""
        is_refit_due = boundary % DAY < self._refresh
        if not len(fills) and not (is_refit_due and len(self._aggregator)):
            return
        day = boundary // DAY
        if elapsed_days := day - int(self._day.array[0]):
            factor = 0.5 ** (elapsed_days / self._half_life_days)
            self._aggregator.apply_decay(factor, boundary - self._horizon)
            self._day.array[0] = day
        if len(fills):
            weights = 0.5 ** ((day - fills["effective_at"] // DAY) / self._half_life_days)
            roles: Any = fills["role"].astype(np.int64)
            categories: Any = fills["category"]
            for category in (ALL_CATEGORIES, categories):
                self._aggregator.add(fills, np.asarray(make_segment_key(category, roles)), weights)
        if is_refit_due:
            self._fit_posteriors()

    def get_summary(self) -> dict[str, Any]:
        """Return, by role, the decayed counts, means per contract and regression coefficients."""
        keys, sums = self._aggregator.get_sums()
        variance, events, periods = estimate_profit_variance(sums)
        roles = {}
        for name, role in (("take", TAKE), ("make", MAKE)):
            key = make_segment_key(ALL_CATEGORIES, role)
            for index in np.flatnonzero((keys == key) & (events > 0)):
                contracts = sums[index, CONTRACTS]
                roles[name] = {
                    "fills": float(sums[index, FILLS]),
                    "contracts": float(contracts),
                    "events": float(events[index]),
                    "periods": float(periods[index]),
                    "claimed": float(sums[index, CLAIMED] / contracts),
                    "expected": float(sums[index, EXPECTED] / contracts),
                    "earned": float(sums[index, PROFIT] / contracts),
                    "se": float(np.sqrt(variance[index]) / contracts),
                }
                posteriors = self._posteriors.array
                for row in posteriors[posteriors["key"] == key]:
                    roles[name] |= {field: float(row[field]) for field in ("intercept", "slope")}
        return {"can_stake": self.can_stake, "roles": roles}

    def _fit_posteriors(self) -> None:
        keys, sums = self._aggregator.get_sums()
        posteriors = np.zeros(len(keys), PROFIT_POSTERIOR)
        for role in (TAKE, MAKE):
            is_total = keys == make_segment_key(ALL_CATEGORIES, role)
            if is_total.any():
                is_category = (keys & 1 == role) & ~is_total
                indices = np.r_[np.flatnonzero(is_total), np.flatnonzero(is_category)]
                posteriors[indices] = fit_profit_model(sums[indices], self._money)
        posteriors["key"] = keys
        self._posteriors.array = posteriors
        self.reset_derived_state()
