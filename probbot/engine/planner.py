"""Deciding at which boundary the next round falls, and which results it learns."""

import numpy as np

from probbot.engine.rounds import PLAN_DTYPES, Plan
from probbot.engine.schedule import EpochSchedule
from probbot.engine.shared_state import SharedState
from probbot.runtime.queue import SortedQueue
from probbot.runtime.state import Change, StatePart
from probbot.schema.rows import NEVER, RESULT


class _PlanState:
    """The state part that holds the current plan. No plan is stored as empty arrays."""

    dtypes = PLAN_DTYPES
    size_bytes = 0

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self._last_taken: Plan | None = None

    def take_change(self, full: bool) -> Change | None:
        if self.plan is self._last_taken and not full:
            return None
        self._last_taken = self.plan
        if self.plan is None:
            return {name: np.zeros(0, dtype) for name, dtype in self.dtypes.items()}
        return self.plan.to_arrays()

    def load(self, changes: list[Change]) -> None:
        arrays = changes[-1]
        self.plan = self._last_taken = Plan.from_arrays(arrays) if len(arrays["header"]) else None


class Planner:
    """Holds the results that no round has learned yet, and the current plan.

    Rounds fall on the same boundaries however often `update_plan` is called, and with whichever
    watermarks.
    """

    def __init__(self, schedule: EpochSchedule) -> None:
        self._schedule = schedule
        self._state = _PlanState()
        self.pending_results = SortedQueue(RESULT)
        self.parts: dict[str, StatePart] = {"pending": self.pending_results, "plan": self._state}

    @property
    def plan(self) -> Plan | None:
        return self._state.plan

    def get_next_learning_time(self, model: SharedState) -> int:
        """Return the earliest time of a pending result or a deferred observation, or `NEVER`."""
        return min(self.pending_results.first_ts or NEVER, model.next_due)

    def create_first_plan(self, watermark: int) -> None:
        """Start planning, given that no event precedes `watermark` except the pending results."""
        start = min(watermark, self.pending_results.first_ts or NEVER)
        self._state.plan = Plan(0, self._schedule.get_epoch(start))

    def update_plan(self, model: SharedState, results_watermark: int, event_time: int) -> None:
        """Extend the plan as far as is safe, given all results before `results_watermark`.

        No snapshot is planned beyond `event_time`, the newest event time seen. A boundary gets a
        round only if there is something to learn, a day begins, or stakes need the exposure.
        """
        plan, schedule = self.plan, self._schedule
        if plan is None or (plan.round_number == model.round_count and plan.results is not None):
            return
        epoch = plan.last_epoch + (plan.round_number < model.round_count)
        learning_time = 0 if model.record.can_stake else self.get_next_learning_time(model)
        round_epoch = max(
            epoch + 1,
            min(schedule.get_next_day_epoch(epoch), schedule.get_learning_epoch(learning_time)),
        )
        safe_epoch = min(
            schedule.get_learning_epoch(results_watermark) - 1, schedule.get_epoch(event_time)
        )
        if round_epoch <= safe_epoch:
            results = self.pending_results.pop_until(schedule.get_boundary(round_epoch))
            self._state.plan = Plan(model.round_count, round_epoch - 1, results)
        elif (model.round_count, max(epoch, safe_epoch)) != (plan.round_number, plan.last_epoch):
            self._state.plan = Plan(model.round_count, max(epoch, safe_epoch))
