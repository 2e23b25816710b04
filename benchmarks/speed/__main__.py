"""Measure probbot against Quix Streams, Bytewax, Pathway and stock Faust. Requires Linux.

From the project's root: python -m benchmarks.speed [--sweeps] [--only CASE ...]
The tables show the latest result of each case that was run with this --directory and --trades.
The exit status is 1 if a run failed or its output was wrong.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException

from benchmarks.speed.cases import DEFAULT_TRADE_COUNT, Case, build_main_cases, build_sweep_cases
from benchmarks.speed.environment import Environment, start_environment
from benchmarks.speed.monitoring import BenchmarkError
from benchmarks.speed.report import render_markdown
from probbot.errors import ProbbotError


def parse_arguments() -> argparse.Namespace:
    case_names = [
        *build_main_cases(DEFAULT_TRADE_COUNT, Path()),
        *build_sweep_cases(DEFAULT_TRADE_COUNT),
    ]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--trades", type=int, default=DEFAULT_TRADE_COUNT, help="all input sizes scale with this"
    )
    parser.add_argument("--runs", type=int, default=3, help="runs of each case")
    parser.add_argument("--sweeps", action="store_true", help="run the sweeps, not the main cases")
    parser.add_argument(
        "--only", nargs="*", choices=case_names, metavar="CASE", help=" ".join(case_names)
    )
    parser.add_argument(
        "--directory",
        type=Path,
        default=Path("build/speed"),
        help="for data, topics, the peers' virtual environments, logs and results",
    )
    parser.add_argument(
        "--weather",
        type=Path,
        default=Path("../shared/data/kalshi-weather"),
        help="the directory of the kalshi-weather data set",
    )
    parser.add_argument(
        "--kafka", metavar="HOST:PORT", help="a running broker; the input topics stay on it"
    )
    parser.add_argument("--redis", metavar="URL", help="a running Redis")
    options = parser.parse_args()
    if options.trades < 10_000 or options.runs < 1:
        parser.error("--trades must be at least 10000, and --runs at least 1")
    return options


def run_case(environment: Environment, name: str, case: Case, run_count: int) -> dict[str, Any]:
    """Return the case's `title`, its start time `at`, and its `runs` or its `failure`."""
    result, runs = {"title": case.title, "at": time.strftime("%Y-%m-%d %H:%M")}, []
    try:
        for _ in range(run_count):
            runs.append(case.measure(environment))
            print(name, *(f"{key}={value:.4g}" for key, value in runs[-1].items()), file=sys.stderr)
    except (BenchmarkError, KafkaException, ProbbotError) as error:
        print(name, "FAILED:", error, file=sys.stderr)
        return result | {"failure": str(error)}
    return result | {"runs": runs}


def main() -> int:
    options = parse_arguments()
    directory = options.directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    main_cases = build_main_cases(options.trades, options.weather)
    sweep_cases = build_sweep_cases(options.trades)
    default_cases = sweep_cases if options.sweeps else main_cases
    selected_names = list(default_cases) if options.only is None else options.only
    results_path = directory / f"results-{options.trades}.json"
    results = json.loads(results_path.read_text()) if results_path.exists() else {}
    if selected_names:
        with start_environment(directory, options.kafka, options.redis) as environment:
            for name in selected_names:
                case = (main_cases | sweep_cases)[name]
                results[name] = run_case(environment, name, case, options.runs)
                results_path.write_text(json.dumps(results, indent=1))
    if results:
        print(render_markdown(results, main_cases, sweep_cases))
    else:
        print(f"There are no results in {directory}.")
    return any("failure" in results[name] for name in selected_names)


if __name__ == "__main__":
    sys.exit(main())
