"""One `FileLayout` for each kind of input file. Readers consult it and never test a kind's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from probbot.events.kinds import EVENT_SPECS, RESOLUTION_SPEC, TRADE_SPEC

_GENERIC_TIME_ALIASES = "timestamp datetime date time"
_DEFAULT_ALIASES = {
    "market": "market market_ticker ticker market_id condition_id contract symbol",
    "venue": "venue exchange platform",
    "event": "event event_ticker event_id",
    "id": "id trade_id",
    "ts": f"ts {_GENERIC_TIME_ALIASES}",
    "price": "yes_price price probability prob decimal_odds odds",
    "size": "size count count_fp quantity qty contracts shares",
    "taker": "taker taker_outcome_side taker_side",
    "bid": "yes_bid bid best_bid",
    "ask": "yes_ask ask best_ask",
    "closes_at": "closes_at scheduled_close expected_expiration_time end_date",
    "title": "title question",
    "result": "result outcome resolution",
    "won": "won win outcome result success hit label y",
}
"""For each field, the column names that are recognized, separated by spaces, by priority."""


@dataclass(frozen=True)
class FileLayout:
    """The fields of one kind of input file, and the conventions for reading them."""

    name: str
    """The prefix that scopes a column mapping, as in `--column resolutions.ts=NAME`."""
    fields: tuple[str, ...]
    required: tuple[str, ...]
    has_features: bool = False
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Overrides of `_DEFAULT_ALIASES`."""
    market_listing_exclusions: tuple[str, ...] = ()
    """Aliases that are ignored in a market listing: a file with `open_time` or `close_time`."""
    unused_column_hints: Mapping[str, str] = field(default_factory=dict)
    """Columns that a user may expect to be read, each with the reason why it is not."""
    date_is_end_of_day: bool = False
    """Whether a date with no time is read as the end of that day instead of its start."""
    keeps_extra_columns: bool = False
    """Whether columns outside `fields` are returned too, with their names in lower case."""

    def get_aliases(self, field_name: str) -> list[str]:
        """Return the column names that are recognized for `field_name`, by priority."""
        return self.aliases.get(field_name, _DEFAULT_ALIASES.get(field_name, field_name)).split()


_EVENT_OVERRIDES: dict[str, dict[str, Any]] = {
    TRADE_SPEC.name: {
        "aliases": {
            "ts": f"ts created_time trade_time traded_at created_at {_GENERIC_TIME_ALIASES}"
        },
        "unused_column_hints": {
            "close_time": "venues rewrite it when a market ends early, which would leak the result."
            " If it is the scheduled close, pass --column closes_at=close_time",
            **dict.fromkeys(
                ("side", "outcome", "outcome_index", "token_id"),
                "every price is read as the price of YES",
            ),
        },
    },
    RESOLUTION_SPEC.name: {
        "aliases": {
            "ts": "ts settlement_ts settlement_time settled_ts settled_time settled_at"
            " resolution_time resolution_date resolved_time resolved_at"
            f" {_GENERIC_TIME_ALIASES} created_time"
        },
        # Both rules prevent look-ahead. In a listing, created_time is the market's creation time.
        "market_listing_exclusions": ("created_time",),
        "date_is_end_of_day": True,
    },
}
"""`FileLayout` attributes by event kind. A kind with no entry gets the defaults."""

EVENT_LAYOUTS = {
    name: FileLayout(
        name,
        tuple(spec.schema.names),
        spec.required,
        spec.has_features,
        **_EVENT_OVERRIDES.get(name, {}),
    )
    for name, spec in EVENT_SPECS.items()
}

OUTCOME_LAYOUT = FileLayout(
    "outcomes",
    fields=("won", "ts", "price"),
    required=("won",),
    aliases={"price": "price yes_price decimal_odds odds"},
    keeps_extra_columns=True,
)
"""The input of `probbot estimate --from`."""
