"""The row types that the engine's passes exchange.

Times are Unix microseconds, and 0 if unknown. An absent number is NaN. Strings are hashed to keys.
Adding or renaming a column of a stored type needs an entry in `probbot.checkpoint.migrations`.
"""

from probbot.runtime.rows import define_row_type

YES, NO, VOID = 1, 2, 3
"""Sides and results. 0 means unknown."""

TAKE, MAKE = 0, 1
"""The roles of an order."""

MAX_FEATURES = 10
DAY = 86_400_000_000
NEVER = 1 << 62
"""A time later than any event."""

TRADE = define_row_type(
    ("ts", "i8"),
    ("closes_at", "i8"),
    ("name", "i8"),  # the key of the market's name
    ("venue", "i8"),
    ("event", "i8"),
    ("cluster", "i8"),
    ("category", "i8"),
    ("id", "i8"),
    ("print_price", "f8"),
    ("price", "f8"),  # print_price, clamped to the trade's own bid and ask
    ("size", "f8"),
    ("bid", "f8"),
    ("ask", "f8"),
    ("bid_size", "f8"),
    ("ask_size", "f8"),
    ("tick", "f8"),  # never absent
    ("fee_rate", "f8"),
    ("taker", "i1"),
    # Set by admit_trades:
    ("market", "i4"),  # the market's slot; 0 for a stale or repeated trade, which is only priced
    # Set by compute_features:
    ("band", "u1"),  # the price band; 0 if the price is not a feature
    ("context", "i8"),  # the key of all features except the price
    # Set by the model:
    ("prob", "f8"),
    ("low", "f8"),
    ("high", "f8"),
    ("n", "f8"),
    ("bucket", "i8"),  # the key of the bucket that priced it; 0 if the model may not signal yet
)

RESULT = define_row_type(("name", "i8"), ("venue", "i8"), ("ts", "i8"), ("result", "i1"))
"""A resolution event."""

CONTEXT = define_row_type(("key", "i8"), ("codes", "i8", (MAX_FEATURES,)), ("trials", "i8"))
"""A combination of feature codes in hierarchy order, with 0 for the price, and its trial count."""

_OBSERVATION_COLUMNS = (
    ("key", "i8"),
    ("event", "i8"),
    ("cluster", "i8"),  # 0 if the event has none
    ("ts", "i8"),
    ("closes_at", "i8"),
    ("effective_at", "i8"),  # when it is learned and starts to decay: max(resolved_at, closes_at)
    ("next", "i4"),  # the next slot in the market's linked list
    ("result", "i1"),  # YES or NO once it has been emitted
    ("sign", "i1"),  # 1, or -1 to retract an observation whose result was corrected
)
"""An observation is a trial or a fill: something that is learned from once its market resolves."""

TRIAL = define_row_type(
    *_OBSERVATION_COLUMNS,
    ("levels", "u2"),  # bit k: it is the event's first trade in the bucket of the first k features
    ("context", "i8"),
    ("price", "f8"),
    ("prob", "f8"),  # the model's estimate at the time of the trade
    ("band", "u1"),
)
"""An event's first trade in one of the finest buckets."""

_ORDER_COLUMNS = (
    ("side", "i1"),
    ("role", "i1"),
    ("venue", "i8"),
    ("category", "i8"),
    ("limit", "f8"),  # this and the next three are per contract of the signal's side
    ("fee", "f8"),
    ("claimed", "f8"),  # the profit that the model alone expects
    ("expected", "f8"),  # the profit that the track record expects
    ("stake", "f8"),  # a fraction of the bankroll
)

FILL = define_row_type(*_OBSERVATION_COLUMNS, *_ORDER_COLUMNS, ("price", "f8"), ("contracts", "f8"))
"""A paper fill. Its key is its signal's id, and `price` and `fee` are what was paid."""

SIGNAL = define_row_type(
    ("key", "i8"),  # the signal's id
    ("withdraws", "i8"),
    ("market", "i8"),
    ("ts", "i8"),
    ("price", "f8"),
    ("prob", "f8"),
    ("low", "f8"),
    ("high", "f8"),
    ("edge", "f8"),
    ("n", "f8"),
    ("bucket", "i8"),
    *_ORDER_COLUMNS,
    ("filled", "?"),
)
