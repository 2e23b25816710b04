"""A resumable download of a venue's history into Parquet files."""

import fcntl
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from probbot.errors import InvalidInput
from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.spool import reverse_pages
from streams.venues.core.tables import build_resolution_table, build_trade_table
from streams.venues.core.tasks import run_concurrently
from streams.venues.core.timestamps import MINUTE, format_timestamp
from streams.venues.core.trade_selection import select_trades
from streams.venues.core.venue import TradeRange, Venue

log = logging.getLogger(__name__)

_CONCURRENT_PARTS = 4
_ROW_GROUP_SIZE = 50_000
_END_MARGIN = MINUTE
"""A download ends this long before the present, since the API may lack the newest trades."""


class Manifest(BaseModel):
    """The request and its parts, stored as VENUE.json. The field names are a file format."""

    since: int
    until: int
    selection: list[str]
    """The names in the market filter."""
    first: int = 0
    """The file number of `parts[0]`. The files with lower numbers are complete."""
    parts: list[TradeRange] = []
    """One range for each trade file. A part is complete once its file exists."""


@dataclass(frozen=True)
class DownloadSummary:
    """One venue's data in the output directory, including that of earlier runs."""

    since: int
    until: int
    trade_count: int
    resolution_count: int


class Downloader:
    """Writes `trades/` and `resolutions/` under `output_directory`.

    `on_progress` is called with the completed and the total number of parts.
    """

    def __init__(
        self,
        venue: Venue,
        market_filter: MarketFilter,
        output_directory: Path,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self._venue = venue
        self._market_filter = market_filter
        self._output_directory = output_directory
        self._on_progress = on_progress
        self._manifest_path = output_directory / f"{venue.name}.json"
        self._trade_directory = output_directory / TRADE_SPEC.name
        self._resolution_path = output_directory / RESOLUTION_SPEC.name / f"{venue.name}.parquet"

    async def run(self, since: int, until: int | None) -> DownloadSummary:
        """Complete the parts of an earlier run, then extend the download to `until` or to now."""
        self._output_directory.mkdir(parents=True, exist_ok=True)
        with (self._output_directory / f".{self._venue.name}.lock").open("w") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidInput(
                    f"another download is writing to {self._output_directory}: wait until it ends"
                ) from None
            return await self._download_history(since, until)

    async def _download_history(self, since: int, until: int | None) -> DownloadSummary:
        max_until = self._venue.get_time() - _END_MARGIN
        until = min(until or max_until, max_until)
        if since >= until:
            raise InvalidInput(f"--since must be before {format_timestamp(until)}")
        manifest = self._load_manifest(since, until)
        await self._download_missing_parts(manifest)
        if manifest.until < until:
            manifest = await self._extend_manifest(manifest, until)
            await self._download_missing_parts(manifest)
        resolution_count = await self._download_resolutions(until)
        trade_count = sum(pq.read_metadata(path).num_rows for path in self._list_trade_files())
        return DownloadSummary(since, until, trade_count, resolution_count)

    def _load_manifest(self, since: int, until: int) -> Manifest:
        """Return the stored manifest, which must match the request, or else an empty one."""
        filter_names = self._market_filter.names
        if not self._manifest_path.exists():
            if self._list_trade_files():
                raise InvalidInput(f"{self._manifest_path} is missing: choose another --out")
            return Manifest(since=since, until=since, selection=filter_names)
        try:
            manifest = Manifest.model_validate_json(self._manifest_path.read_bytes())
        except ValidationError:
            raise InvalidInput(
                f"{self._manifest_path} is not a download manifest: choose another --out"
            ) from None
        if (manifest.since, manifest.selection) != (since, filter_names) or manifest.until > until:
            raise InvalidInput(
                f"{self._output_directory} contains "
                f"{', '.join(manifest.selection) or 'all markets'} from "
                f"{format_timestamp(manifest.since)} to {format_timestamp(manifest.until)}: "
                "repeat that --since and those filters to resume, or choose another --out"
            )
        return manifest

    async def _extend_manifest(self, manifest: Manifest, until: int) -> Manifest:
        """Store and return a manifest whose parts cover `manifest.until` to `until`."""
        new_range = TradeRange(manifest.until, until)
        parts = await self._venue.plan_download(new_range, self._market_filter)
        if not parts and not self._manifest_path.exists():
            raise InvalidInput(
                f"{self._venue.name} has no market in that time range that matches the filters: "
                "check their spelling"
            )
        first_number = manifest.first + len(manifest.parts)
        extended = manifest.model_copy(
            update={"until": until, "first": first_number, "parts": parts}
        )
        with self._write_atomically(self._manifest_path) as temporary_path:
            temporary_path.write_text(extended.model_dump_json())
        return extended

    async def _download_missing_parts(self, manifest: Manifest) -> None:
        parts = {
            self._trade_directory / f"{self._venue.name}-{number:07}.parquet": part
            for number, part in enumerate(manifest.parts, manifest.first)
        }
        missing_parts = {path: part for path, part in parts.items() if not path.exists()}
        queue = iter(list(missing_parts.items()))

        async def consume_queue() -> None:
            for path, part in queue:
                self._on_progress(len(parts) - len(missing_parts), len(parts))
                await self._download_part(part, path)
                del missing_parts[path]
                self._on_progress(len(parts) - len(missing_parts), len(parts))

        await run_concurrently(consume_queue() for _ in range(_CONCURRENT_PARTS))

    async def _download_part(self, part: TradeRange, path: Path) -> None:
        buffered_tables: list[pa.Table] = []
        unlisted_count = 0
        with (
            self._write_atomically(path) as temporary_path,
            pq.ParquetWriter(temporary_path, TRADE_SPEC.schema, compression="zstd") as writer,
        ):
            async for page in reverse_pages(self._venue.fetch_trade_pages(part)):
                trades, unlisted = await select_trades(
                    self._venue, self._market_filter, page, is_historical=True
                )
                unlisted_count += len(unlisted)
                buffered_tables.append(build_trade_table(self._venue.name, trades))
                if sum(map(len, buffered_tables)) >= _ROW_GROUP_SIZE:
                    writer.write_table(pa.concat_tables(buffered_tables))
                    buffered_tables.clear()
            if buffered_tables:
                writer.write_table(pa.concat_tables(buffered_tables))
        if unlisted_count:
            log.warning("%s: dropped %d trades in unlisted markets", path, unlisted_count)

    async def _download_resolutions(self, until: int) -> int:
        """Add the traded markets' resolutions with `ts < until`. Return the file's row count."""
        path, venue_name = self._resolution_path, self._venue.name
        stored = pq.read_table(path) if path.exists() else build_resolution_table(venue_name, [])
        unresolved_ids = self._read_traded_market_ids() - set(stored["market"].to_pylist())
        resolutions = await self._venue.fetch_resolutions(unresolved_ids)
        added = build_resolution_table(venue_name, [row for row in resolutions if row.ts < until])
        with self._write_atomically(path) as temporary_path:
            pq.write_table(pa.concat_tables([stored, added]).sort_by("ts"), temporary_path)
        return len(stored) + len(added)

    def _read_traded_market_ids(self) -> set[str]:
        market_ids: set[str] = set()
        for path in self._list_trade_files():
            for batch in pq.ParquetFile(path).iter_batches(columns=["market"]):
                market_ids.update(pc.unique(batch["market"]).to_pylist())
        return market_ids

    def _list_trade_files(self) -> list[Path]:
        return sorted(self._trade_directory.glob(f"{self._venue.name}-*.parquet"))

    @contextmanager
    def _write_atomically(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, and rename it to `path` if the block succeeds.

        It is outside `trades/` and `resolutions/`, so their readers never see a partial file.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self._output_directory / f".{path.name}.draft"
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
