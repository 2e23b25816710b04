"""Builders of trade, signal and fill rows."""

import numpy as np

from probbot.runtime.hashing import hash_text
from probbot.schema.rows import DAY, FILL, NO, SIGNAL, TAKE, TRADE, YES
from probbot.settings.engine import Settings
from probbot.trading.orders import prepare_order, try_fill
from probbot.trading.track_record import TrackRecord

START = 20_000 * DAY
SECOND = 1_000_000


def make_record(**money) -> TrackRecord:
    return TrackRecord(Settings.model_validate({"money": money}))


def make_trade(price=0.40, delay=0.0, venue="", **fields):
    absent = dict.fromkeys(("size", "bid", "ask", "bid_size", "ask_size", "fee_rate"), np.nan)
    present = {
        "price": price,
        "print_price": price,
        "ts": START + round(delay * SECOND),
        "venue": hash_text(venue),
    }
    return _make_rows(TRADE, 1, absent | {"tick": 0.01} | present | fields)[0]


def make_signal(
    record: TrackRecord, cause=None, cost=0.40, interval=(0.46, 0.50, 0.54), max_stake=1.0, **fields
):
    """Return a signal with its order prepared: by default, take YES at 0.40 with `prob` 0.50."""
    cause = make_trade(taker=YES) if cause is None else cause
    prediction = dict(zip(("low", "prob", "high"), interval, strict=True))
    row = _make_rows(
        SIGNAL, 1, {"side": YES, "role": TAKE, "ts": cause["ts"]} | prediction | fields
    )[0]
    prepare_order(record.order_context, row, cause, cost, max_stake)
    return row


def simulate_fill(record: TrackRecord, order, later_trade):
    fill = np.zeros(1, FILL)[0]
    return fill if try_fill(record.order_context, order, later_trade, fill) else None


def make_settled_fills(won, day, **fields):
    """Return settled YES fills: by default at 0.40, claiming 0.10, and one per event."""
    effective_at = START + np.asarray(day) * DAY + SECOND
    defaults = {"side": YES, "sign": 1, "price": 0.40, "claimed": 0.10, "contracts": 100}
    defaults |= {
        "event": 1 + np.arange(len(won)),
        "effective_at": effective_at,
        "ts": effective_at - 3600 * SECOND,
    }
    return _make_rows(FILL, len(won), defaults | {"result": np.where(won, YES, NO)} | fields)


def learn_daily(record: TrackRecord, fills) -> TrackRecord:
    """Pass each day's `fills` to `record` at the next midnight."""
    days = fills["effective_at"] // DAY
    for day in np.unique(days):
        record.update(int(day + 1) * DAY, fills[days == day])
    return record


def _make_rows(dtype, count, fields):
    rows = np.zeros(count, dtype)
    for name, value in fields.items():
        rows[name] = value
    return rows
