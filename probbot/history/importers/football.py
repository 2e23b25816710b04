"""Imports football-data.co.uk's season files: each match is three markets at bookmaker odds."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.arrays import to_mask
from probbot.history.cells.numbers import infer_decimal_mark, read_numbers
from probbot.history.cells.text import read_text
from probbot.history.cells.times import TimeReader
from probbot.history.files.bad_rows import BadRowReporter, drop_rows
from probbot.history.files.sorting import rebatch_tables
from probbot.history.formats.chunk import Chunk
from probbot.history.formats.detect import read_chunks
from probbot.history.importers.duplicates import mask_first_occurrences
from probbot.history.importers.output import EventWriter
from probbot.history.notices import NoteReporter, Notice, NoticeHandler
from probbot.history.settings import FileSettings
from probbot.history.units import DAY, HOUR

_OUTCOME_NAMES = {"H": "home", "D": "draw", "A": "away"}
_TIME_ZONE = "Europe/London"
"""The site gives kick-off in UK time for every country."""
_DEFAULT_KICK_OFF = "15:00"
_QUOTE_OFFSET = pa.scalar(-HOUR, pa.duration("us"))
_RESOLUTION_OFFSET = pa.scalar(DAY, pa.duration("us"))
"""Both offsets are from kick-off, since the files record neither time."""


def import_football(
    paths: list[Path],
    writer: EventWriter,
    report: NoticeHandler,
    *,
    odds_prefix: str = "B365",
    encoding: str = "utf-8",
) -> None:
    """Import the decimal odds in the columns named `odds_prefix` + "H", "D" and "A"."""
    tables: list[pa.Table] = []
    unpriced_count = 0
    settings = FileSettings(date_order="dmy", time_zone=_TIME_ZONE)
    time_reader = TimeReader(settings, NoteReporter(report))
    for path in paths:
        bad_row_reporter = BadRowReporter(report)
        for chunk in read_chunks(path, _SeasonHeaderMatcher(odds_prefix), encoding):
            matches = _parse_matches(chunk, time_reader)
            bad_row_reporter.report_errors(chunk)
            matches = drop_rows(matches, chunk.errors)
            has_all_odds = pc.is_valid(pc.add(pc.add(matches["H"], matches["D"]), matches["A"]))
            priced_matches = matches.filter(has_all_odds)
            unpriced_count += len(matches) - len(priced_matches)
            tables += _build_markets(priced_matches)
    if unpriced_count:
        report(Notice(f"dropped {unpriced_count:,} matches that lack {odds_prefix} odds"))
    markets = pa.concat_tables(tables)
    markets = markets.filter(mask_first_occurrences(markets["market"]))
    markets = markets.sort_by([("ts", "ascending"), ("market", "ascending")])
    venue = "bet365" if odds_prefix.upper().startswith("B365") else odds_prefix.lower()
    markets = markets.append_column("venue", pa.repeat(venue, len(markets)))
    writer.write("trades", rebatch_tables([markets]), markets.column_names)
    resolved = markets.filter(pc.is_valid(markets["result"])).drop_columns("ts")
    resolved = resolved.append_column("ts", pc.add(resolved["closes_at"], _RESOLUTION_OFFSET))
    writer.write("resolutions", rebatch_tables([resolved]))


class _SeasonHeaderMatcher:
    """The `HeaderMatcher` for the site's "main league" and "extra league" files."""

    def __init__(self, odds_prefix: str) -> None:
        self._required_aliases = {
            "division": ("Div", "Country"),
            "date": ("Date",),
            "home": ("HomeTeam", "Home", "HT"),
            "away": ("AwayTeam", "Away", "AT"),
            **{outcome: (odds_prefix + outcome,) for outcome in _OUTCOME_NAMES},
        }
        self._aliases = self._required_aliases | {"time": ("Time",), "winner": ("FTR", "Res")}

    def count_required(self, header: list[str]) -> int:
        return len(self._find_columns(header).keys() & self._required_aliases)

    def match_columns(self, header: list[str], path: Path) -> dict[str, int]:
        columns = self._find_columns(header)
        for field_name, aliases in self._required_aliases.items():
            if field_name not in columns:
                is_odds = field_name in _OUTCOME_NAMES
                hint = "; choose a bookmaker with --odds, such as PS" if is_odds else ""
                raise InvalidInput(f"{path}: has no column {aliases[0]}{hint}")
        return columns

    def _find_columns(self, header: list[str]) -> dict[str, int]:
        indices = {name.lower().replace(" ", ""): index for index, name in enumerate(header)}
        # Reversed, so that the first alias overwrites the others.
        return {
            field_name: indices[alias.lower()]
            for field_name, aliases in self._aliases.items()
            for alias in reversed(aliases)
            if alias.lower() in indices
        }


def _parse_matches(chunk: Chunk, time_reader: TimeReader) -> pa.Table:
    """Return one typed row per match, and add invalid rows to `chunk.errors`."""
    cells = chunk.columns
    nulls = pa.nulls(len(chunk), pa.string())
    for name in ("division", "date", "home", "away"):
        chunk.reject_rows(name, to_mask(pc.is_null(cells[name])), "but it is required")
    time_of_day = pc.coalesce(cells.get("time", nulls), _DEFAULT_KICK_OFF)
    cells["date"] = pc.binary_join_element_wise(cells["date"], time_of_day, " ")
    columns = {name: read_text(chunk, name, sanitize=True) for name in ("division", "home", "away")}
    columns["kick_off"] = time_reader.read(chunk, "date", ())
    columns["winner"] = pc.ascii_upper(cells.get("winner", nulls))
    is_valid_winner = pc.is_in(columns["winner"], pa.array([*_OUTCOME_NAMES, None]))
    chunk.reject_rows("winner", ~to_mask(is_valid_winner), "which is not H, D or A")
    decimal_mark = infer_decimal_mark(chunk, _OUTCOME_NAMES)
    for outcome in _OUTCOME_NAMES:
        columns[outcome] = read_numbers(chunk, outcome, decimal_mark)
        is_invalid = to_mask(pc.less_equal(columns[outcome], 1))
        chunk.reject_rows(outcome, is_invalid, "but odds must be above 1")
    return pa.table(columns)


def _build_markets(matches: pa.Table) -> Iterator[pa.Table]:
    """Yield one table per outcome, with the columns of both its trade and its resolution."""
    kick_off = matches["kick_off"]
    date = pc.strftime(kick_off.cast(pa.timestamp("us", _TIME_ZONE)), "%Y%m%d")
    teams = [pc.replace_substring(matches[name], " ", "_") for name in ("home", "away")]
    event = pc.binary_join_element_wise(matches["division"], date, *teams, "-")
    match_title = pc.binary_join_element_wise(matches["home"], matches["away"], " v ")
    for outcome, outcome_name in _OUTCOME_NAMES.items():
        price = pc.divide(1.0, matches[outcome])
        yield pa.table(
            {
                "market": pc.binary_join_element_wise(event, outcome, "-"),
                "event": event,
                "ts": pc.add(kick_off, _QUOTE_OFFSET),
                "price": price,
                # A bookmaker only sells, and a bid of 0 means no bid.
                "bid": pa.repeat(0.0, len(matches)),
                "ask": price,
                "category": matches["division"],
                "closes_at": kick_off,
                "title": pc.binary_join_element_wise(match_title, outcome_name, ": "),
                "result": pc.if_else(pc.equal(matches["winner"], outcome), "yes", "no"),
            }
        )
