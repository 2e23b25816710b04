"""Rate-limited playback of the demo's trades."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from probbot.report.page.formats import format_cents
from streams.dashboard.signal_index import SignalIndex
from streams.demo.engine import DemoEngine, parse_signals
from streams.formatting import format_signal_line

_TRADES_PER_SECOND = 16


@dataclass(frozen=True)
class Playback:
    """Processes the history at full speed, then the other trades slowly, printing each signal."""

    engine: DemoEngine
    signal_index: SignalIndex
    print_line: Callable[[str], None]
    duration: float | None
    """Seconds to play after the history, or None for no limit."""

    def run(self, stop_event: threading.Event) -> None:
        """Play until `duration` has elapsed, the trades are exhausted or `stop_event` is set."""
        self._process_history()
        self._play_remaining(stop_event)
        self._print_summary()

    def _process_history(self) -> None:
        self.print_line(
            "Learning from history. The very first run also compiles, for a minute or so."
        )
        for output in self.engine.process_history():
            self.signal_index.add(parse_signals(output))
        trade_count = self.engine.get_status()["counts"]["trades"]
        self.print_line(
            f"Learned from {trade_count:,} simulated trades. New signals follow as they come."
        )

    def _play_remaining(self, stop_event: threading.Event) -> None:
        started_at = time.monotonic()
        for output in self.engine.process_remaining():
            signals = parse_signals(output)
            self.signal_index.add(signals)
            for signal in signals:
                if signal.status == "open":
                    self.print_line(format_signal_line(signal))
            if stop_event.wait(len(output.priced) / _TRADES_PER_SECOND):
                return
            if self.duration is not None and time.monotonic() - started_at >= self.duration:
                return

    def _print_summary(self) -> None:
        counts = self.engine.get_status()["counts"]
        self.print_line(
            f"Simulated: {counts['trades']:,} trades, {counts['signals']:,} signals, "
            f"{counts['fills']:,} paper fills."
        )
        for role, record in self.engine.get_track_record()["roles"].items():
            earned = format_cents(record["earned"], sign="+")
            self.print_line(
                f"Orders that {role} earned {earned} a contract after "
                f"fees (standard error {format_cents(record['se'])}), from a bias that was planted."
            )
        self.print_line(
            "Next: `probbot backtest` for your own history, or `probbot up` to go live."
        )
