"""Rendering the results as Markdown."""

import os
import platform
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.speed.cases import PEERS
from benchmarks.speed.monitoring import Metrics

_THROUGHPUT_COLUMNS = {
    "rate": "Trades a second",
    "spread": "Spread of runs, %",
    "cpu": "CPU µs a trade",
    "peak": "Peak MB",
    "span": "Span, s",
    "wall": "Whole process, s",
}
_LOAD_COLUMNS = {
    "redis_cpu": "Redis CPU µs a trade",
    "redis_in": "Bytes to Redis a trade",
    "broker_cpu": "Broker CPU µs a trade",
    "broker_out": "Bytes from the broker a trade",
    "signals": "Signals",
    "buckets": "Buckets",
    "markets": "Markets in state",
}
_LATENCY_COLUMNS = {"p50": "p50, ms", "p99": "p99, ms", "samples": "Samples"}
_START_UP_COLUMNS = {
    "imports": "numpy and scipy.special, s",
    "help": "`--help`, s",
    "estimate": "`estimate`, s",
}

_NOTES = """\
The span is the time from the first record to the last, and CPU is that of all threads in the span.
A worker's span starts at its partition assignment. It ends when the checkpoint includes the last
trade and Kafka has acknowledged the last signal, polled every 10 ms. The checkpoint interval is the
default, and `--until-idle` adds a checkpoint at the end of the input. Without a final heartbeat, a
worker detects that end no sooner than `worker.idle_after` (here 1 s) into the span, so a span near
1 s understates the rate. The sweeps' topics have a final heartbeat. Peers keep their state in
memory only. Server load includes the polling."""


def render_markdown(
    results: Mapping[str, Any], main_names: Collection[str], sweep_names: Collection[str]
) -> str:
    """Return the report. `results` has the output of `run_case` for each case name."""
    medians = {
        name: _compute_medians(result["runs"])
        for name, result in results.items()
        if result.get("runs")
    }

    def render_cases(names: Iterable[str], columns: Mapping[str, str]) -> str:
        """Return a table of the cases that have the metric of the first column."""
        rows = [
            [results[name]["title"], *(_format_number(medians[name].get(key)) for key in columns)]
            for name in names
            if next(iter(columns)) in medians.get(name, {})
        ]
        return _render_table(["", *columns.values()], rows)

    start_times = sorted(result["at"] for result in results.values())
    run_counts = sorted({len(results[name]["runs"]) for name in medians})
    sections = [
        f"{_describe_hardware()}, shared with the broker and Redis unless --kafka and --redis were "
        f"set. Medians of {' or '.join(map(str, run_counts))} verified runs, "
        f"from {start_times[0]} to {start_times[-1]}.",
        _render_table(["Path", "Target", "Measured", ""], list(_evaluate_targets(medians))),
        render_cases(main_names, _THROUGHPUT_COLUMNS),
        render_cases(main_names, _LOAD_COLUMNS),
        render_cases(main_names, _LATENCY_COLUMNS),
        render_cases(main_names, _START_UP_COLUMNS),
        render_cases(sweep_names, _THROUGHPUT_COLUMNS),
        render_cases(sweep_names, _LOAD_COLUMNS),
        *(
            f"FAILED {name}: {result['failure']}"
            for name, result in results.items()
            if "failure" in result
        ),
        _NOTES,
    ]
    return "\n\n".join(filter(None, sections))


def _describe_hardware() -> str:
    cpu_model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    core_count = len(os.sched_getaffinity(0))
    return (
        f"{core_count} cores of {cpu_model[1] if cpu_model else platform.machine()}, "
        f"{gigabytes:.0f} GB, Python {platform.python_version()}"
    )


def _compute_medians(runs: list[Metrics]) -> Metrics:
    """Return each metric's median, and as `spread` the rates' range in percent of their median."""
    medians = {name: median(run[name] for run in runs) for name in runs[0]}
    if "rate" in medians:
        rates = [run["rate"] for run in runs]
        medians["spread"] = 100 * (max(rates) - min(rates)) / medians["rate"]
    return medians


def _evaluate_targets(medians: Mapping[str, Metrics]) -> Iterator[list[str]]:
    """Yield a table row for each target whose case and baseline have both been measured."""

    def get_metric(case_name: str, metric: str) -> float | None:
        return medians.get(case_name, {}).get(metric)

    def find_best_peer(
        select: Callable, metric: str, description: str, prefix: str = ""
    ) -> tuple[float, str]:
        values = [(get_metric(prefix + name, metric), peer.title) for name, peer in PEERS.items()]
        value, title = select((pair for pair in values if pair[0]), default=(0, ""))
        return value, f"{description} ({title})"

    # A baseline is a value and its description.
    peer_rate = find_best_peer(max, "rate", "the fastest peer's rate")
    peer_cpu = find_best_peer(min, "cpu", "the lowest peer CPU")
    weather_peer_rate = find_best_peer(max, "rate", "the fastest peer's rate", "weather-")
    faust_rate = get_metric("faust", "rate"), "a stock Faust agent's rate"
    weather_faust_rate = get_metric("weather-faust", "rate"), "a stock Faust agent's rate"
    echo_p99 = get_metric("echo", "p99"), "a Faust echo's p99"
    worker_cpu = get_metric("json", "cpu"), "one worker's CPU"
    import_time = get_metric("start-up", "imports"), "importing numpy and scipy.special"
    gigabyte = 1024, "1 GB"
    for title, case_name, metric, operator, factor, (baseline, description) in [
        ("JSON", "json", "rate", "≥", 2, peer_rate),
        ("JSON", "json", "cpu", "≤", 0.5, peer_cpu),
        ("JSON", "json", "rate", "≥", 20, faust_rate),
        ("JSON", "json", "peak", "≤", 1, gigabyte),
        ("Weather", "weather", "rate", "≥", 1, weather_peer_rate),
        ("Weather", "weather", "rate", "≥", 10, weather_faust_rate),
        ("Weather", "weather", "peak", "≤", 1, gigabyte),
        ("Frames", "frames", "rate", "≥", 5, peer_rate),
        ("`replay` and worker", "replay", "rate", "≥", 3, peer_rate),
        ("`backtest`", "backtest", "rate", "≥", 10, peer_rate),
        ("Latency", "latency", "p99", "≤", 2, echo_p99),
        ("Two workers", "two-workers", "cpu", "≤", 1.25, worker_cpu),
        ("`--help`", "start-up", "help", "≤", 1.5, import_time),
        ("`estimate`", "start-up", "estimate", "≤", 1.5, import_time),
    ]:
        value = get_metric(case_name, metric)
        if value is not None and baseline:
            ratio = value / baseline
            is_met = ratio >= factor if operator == "≥" else ratio <= factor
            target = f"{operator} {factor}× {description}"
            yield [title, target, f"{ratio:.2f}×", "met" if is_met else "**missed**"]


def _render_table(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table, or "" if `rows` is empty."""
    if not rows:
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _format_number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
