"""Validates imported events and writes them to Parquet."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from probbot.errors import InvalidInput
from probbot.events.kinds import EVENT_SPECS, TRADE_SPEC
from probbot.events.validation import check_events
from probbot.history.notices import Notice, NoticeHandler
from probbot.history.staging import OUTPUT_SPECS, get_event_path, stage_event_files

_DICTIONARY_COLUMNS = [
    *("venue", "market", "event", "taker", "category", "cluster", "title", "result"),
    *("price", "size", "closes_at"),
]


class EventWriter:
    """Writes one Parquet file per event kind. Invalid events are reported and skipped."""

    def __init__(
        self, staging_directory: Path, report: NoticeHandler, on_progress: Callable[[int], None]
    ) -> None:
        self.staging_directory = staging_directory
        """A temporary directory on the output's file system, which importers may spill to."""
        self.row_counts = {spec.name: 0 for spec in OUTPUT_SPECS}
        self._report = report
        self._on_progress = on_progress

    def write(
        self, kind: str, tables: Iterable[pa.Table], columns: Collection[str] | None = None
    ) -> None:
        """Write all events of `kind`, which must be in time order.

        `columns` selects the fields of the event's schema to write; None selects all.
        """
        schema = EVENT_SPECS[kind].schema
        if columns is not None:
            schema = pa.schema(field for field in schema if field.name in columns)
        with pq.ParquetWriter(
            get_event_path(self.staging_directory, kind),
            schema,
            use_dictionary=_DICTIONARY_COLUMNS,
            write_statistics=["ts"],
        ) as parquet_writer:
            for table in tables:
                validated = check_events(kind, table.select(schema.names))
                for row_index, reason in validated.rejected:
                    market = table["market"][row_index].as_py()
                    self._report(Notice(f"{kind}, market {market!r}: {reason}", 1))
                parquet_writer.write_table(validated.events.cast(schema))
                self.row_counts[kind] += len(validated.events)
                self._on_progress(self.row_counts[TRADE_SPEC.name])


@contextmanager
def open_event_writer(
    output_directory: Path,
    force: bool,
    report: NoticeHandler,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Iterator[EventWriter]:
    """Yield a writer whose files appear in `output_directory` only if the block succeeds.

    `on_progress` is called with the number of trades written so far.
    """
    with stage_event_files(output_directory, force) as staging_directory:
        writer = EventWriter(staging_directory, report, on_progress)
        yield writer
        if not writer.row_counts[TRADE_SPEC.name]:
            raise InvalidInput("found no trades to import")
