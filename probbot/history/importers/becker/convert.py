"""Imports the data set, sorting its trades on disk with DuckDB."""

from collections.abc import Collection, Iterable
from pathlib import Path

import duckdb
import pyarrow as pa

from probbot.errors import InvalidInput
from probbot.history.database import open_database
from probbot.history.formats.chunk import BATCH_ROWS
from probbot.history.formats.sources import find_files
from probbot.history.importers.becker.queries import VENUE_QUERIES
from probbot.history.importers.becker.trade_filter import MARKET_COLUMNS, TradeFilter
from probbot.history.importers.output import EventWriter
from probbot.history.notices import Notice, NoticeHandler
from probbot.settings.durations import to_microseconds

_TRADE_COLUMNS = (*MARKET_COLUMNS, "id", "ts", "price", "size", "taker")
_CAVEATS = {
    "kalshi": "Kalshi's scheduled closes are not in this data set, so markets that ended early,"
    " which are biased towards YES, can look like an edge; --ticker-dates takes the closes from"
    " event tickers",
    "polymarket": "Polymarket's events are not in this data set, so sibling markets count as"
    " independent trials and intervals can be too narrow; legacy_trades is not read",
}


def import_becker(
    data_directory: Path,
    writer: EventWriter,
    report: NoticeHandler,
    *,
    venues: Collection[str] = tuple(VENUE_QUERIES),
    settle_after: float,
    ticker_dates: bool = False,
) -> None:
    """Import those `venues` that have a subdirectory in `data_directory`.

    `settle_after` is the assumed delay from a market's end to its resolution, in seconds.
    With `ticker_dates`, Kalshi's `closes_at` is the end of the date in the event ticker.
    """
    root = data_directory / "data" if (data_directory / "data").is_dir() else data_directory
    present_venues = [name for name in VENUE_QUERIES if name in venues and (root / name).is_dir()]
    if not present_venues:
        expected = " or ".join(f"{venue}/" for venue in venues)
        raise InvalidInput(
            f"{data_directory}: contains no {expected}; pass the extracted data directory"
        )
    with open_database(writer.staging_directory) as db:
        db.execute("SET preserve_insertion_order = false")
        db.execute("SET VARIABLE ticker_dates = ?", [ticker_dates])
        for venue in present_venues:
            for subdirectory in VENUE_QUERIES[venue].subdirectories:
                _create_view(db, f"{venue}_{subdirectory}", root / venue / subdirectory)
        trade_filter = TradeFilter(_create_markets_table(db, present_venues))
        trades_sql = _union_queries(VENUE_QUERIES[venue].trades_sql for venue in present_venues)
        reader = (
            db.sql(trades_sql).order("ts, tie_breaker, market_index").to_arrow_reader(BATCH_ROWS)
        )
        batches = (pa.Table.from_batches([batch]) for batch in reader)
        writer.write("trades", trade_filter.filter_trades(batches), _TRADE_COLUMNS)
    writer.write("resolutions", [trade_filter.build_resolutions(to_microseconds(settle_after))])
    for reason, count in trade_filter.dropped_counts.items():
        report(Notice(f"dropped {count:,} trades that {reason}"))
    for venue in present_venues:
        if not (venue == "kalshi" and ticker_dates):
            report(Notice(_CAVEATS[venue]))


def _create_view(db: duckdb.DuckDBPyConnection, view_name: str, directory: Path) -> None:
    """Create a view of the Parquet files in `directory`, with each row's `file` and `file_row`."""
    paths = [str(path) for path in find_files(directory, (".parquet",))]
    db.execute(f"SET VARIABLE {view_name} = ?", [paths])
    db.execute(
        f"CREATE VIEW {view_name} AS"
        " SELECT *, file_index::BIGINT AS file, file_row_number AS file_row"
        f" FROM read_parquet(getvariable('{view_name}'), union_by_name = true)"
    )


def _create_markets_table(db: duckdb.DuckDBPyConnection, venues: list[str]) -> pa.Table:
    """Create and return `markets`, with one row per market, ordered by `market_index`.

    Among duplicates, a row with a result takes precedence, and then the most recently fetched.
    """
    markets_sql = _union_queries(VENUE_QUERIES[venue].markets_sql for venue in venues)
    db.execute(f"""
        CREATE TABLE markets AS
        SELECT (row_number() OVER (ORDER BY venue, market) - 1)::INTEGER AS market_index, * FROM (
            SELECT DISTINCT ON (venue, market) * FROM ({markets_sql})
            ORDER BY venue, market, result IS NULL, fetched_at DESC
        )
    """)
    return db.sql("SELECT * EXCLUDE (tokens) FROM markets ORDER BY market_index").to_arrow_table()


def _union_queries(queries: Iterable[str]) -> str:
    return " UNION ALL ".join(f"({query})" for query in queries)
