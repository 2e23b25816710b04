"""Venue fees for a fill."""

from collections.abc import Mapping

import numpy as np

from probbot.runtime.hashing import Key, hash_text
from probbot.runtime.jit import Row, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.schema.rows import TAKE
from probbot.settings.money import OTHER_VENUES, FeeSchedule

_FLOAT_FIELDS = ("rate", "exponent", "maker_share", "flat", "of_price", "step", "cash_step")
_SCHEDULE = define_row_type(
    ("venue", "i8"),
    ("fixed_rate", "?"),
    ("rounds_down", "?"),
    *((name, "f8") for name in _FLOAT_FIELDS),
)


def build_schedule_rows(fees: Mapping[str, FeeSchedule]) -> Rows:
    """Return `fees` as rows for compiled code. Row 0 is the default for unlisted venues."""
    schedules = [("", fees[OTHER_VENUES]), *sorted(fees.items())]
    case_conversions = str.lower, str.title, str.upper
    schedules += [
        (convert(venue), schedule) for venue, schedule in schedules for convert in case_conversions
    ]
    rows = [
        (
            hash_text(venue),
            schedule.fixed_rate,
            schedule.rounding == "down",
            *(getattr(schedule, name) for name in _FLOAT_FIELDS),
        )
        for venue, schedule in schedules
    ]
    return np.array(rows, _SCHEDULE)


@compile_kernel
def find_schedule(schedules: Rows, venue: Key) -> int:
    """Return the index of the schedule for `venue`, or 0 for the default."""
    for index in range(len(schedules)):
        if schedules[index].venue == venue:
            return index
    return 0


@compile_kernel
def compute_fee(schedule: Row, fee_rate: float, role: int, price: float, contracts: float) -> float:
    """Return the fee per contract of one fill. `fee_rate` is the trade's own rate, or NaN."""
    rate = schedule.rate if schedule.fixed_rate or np.isnan(fee_rate) else fee_rate
    variable_fee = rate * (price * (1 - price)) ** schedule.exponent
    if role != TAKE:
        variable_fee *= schedule.maker_share
    total: float = contracts * (variable_fee + schedule.flat + schedule.of_price * price)
    if schedule.rounds_down:
        total = round_down(total, schedule.step)
    else:
        total = -round_down(-total, schedule.step)
    if schedule.cash_step:
        total = -round_down(-total - contracts * price, schedule.cash_step) - contracts * price
    return max(0.0, round_down(total / contracts + 5e-13, 1e-12))


@compile_kernel
def round_down(amount: float, step: float) -> float:
    """Round down to a multiple of `step`, tolerating floating-point error. 0 means no rounding."""
    if step == 0:
        return amount
    # Dividing by 1 / step gives the float that "0.07" parses to; multiplying by step does not.
    return np.floor(amount / step + 1e-6) / (1 / step)  # type: ignore[no-any-return]
