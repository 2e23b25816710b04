"""The benchmark cases by name, in the order in which they run: the most important first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.datasets import Dataset, ensure_simulated_dataset
from benchmarks.speed.environment import Environment
from benchmarks.speed.latency import measure_echo_latency, measure_worker_latency
from benchmarks.speed.monitoring import Metrics, check_condition
from benchmarks.speed.peer_runs import measure_decoder, measure_peer, measure_stock_faust
from benchmarks.speed.probbot_runs import (
    measure_backtest,
    measure_replay_and_worker,
    measure_start_up,
    measure_workers,
)
from benchmarks.speed.topics import ProducerOptions
from probbot.history.simulate import busy

DEFAULT_TRADE_COUNT = 4_000_000


class Peer(NamedTuple):
    title: str
    job_name: str
    thread_count: int


PEERS = {
    "pathway": Peer("Pathway, two threads", "pathway", 2),
    "bytewax": Peer("Bytewax", "bytewax", 1),
    "quix": Peer("Quix Streams", "quix", 1),
    "pathway-1": Peer("Pathway, one thread", "pathway", 1),
}


@dataclass(frozen=True)
class Case:
    title: str
    measure: Callable[[Environment], Metrics]


def build_main_cases(trade_count: int, weather_directory: Path) -> dict[str, Case]:
    def get_weather_dataset(_: Environment) -> Dataset:
        check_condition(
            weather_directory.is_dir(), f"--weather: {weather_directory} is not a directory"
        )
        return Dataset(weather_directory.resolve())

    busy_case = partial(_build_case, partial(ensure_simulated_dataset, scenario=busy(trade_count)))
    long_count = 5 * trade_count
    long_case = partial(_build_case, partial(ensure_simulated_dataset, scenario=busy(long_count)))
    weather_case = partial(_build_case, get_weather_dataset)
    seconds = min(10, max(2, 10 * trade_count / DEFAULT_TRADE_COUNT))
    json_input, frame_input = ProducerOptions(), ProducerOptions(use_frames=True)
    peer_cases, weather_peer_cases = {}, {}
    for name, (title, job_name, thread_count) in PEERS.items():
        peer_cases[name] = busy_case(title, measure_peer, job_name, thread_count)
        weather_peer_cases[f"weather-{name}"] = weather_case(
            f"Weather: {title}", measure_peer, job_name, thread_count
        )
    return {
        "json": busy_case("One worker, JSON", measure_workers, json_input),
        "pathway": peer_cases.pop("pathway"),
        "bytewax": peer_cases.pop("bytewax"),
        "faust": busy_case("Stock Faust agent, parse only", measure_stock_faust),
        "frames": busy_case("One worker, frames", measure_workers, frame_input),
        "weather": weather_case("Weather: one worker, JSON", measure_workers, json_input),
        "weather-pathway": weather_peer_cases.pop("weather-pathway"),
        "weather-bytewax": weather_peer_cases.pop("weather-bytewax"),
        "weather-faust": weather_case("Weather: stock Faust agent", measure_stock_faust),
        "replay": busy_case("`replay` and one worker", measure_replay_and_worker),
        "backtest": long_case(f"`backtest` of {long_count:,}", measure_backtest),
        "two-workers": busy_case("Two workers, JSON", measure_workers, json_input, 2),
        "start-up": Case("Start-up", measure_start_up),
        "latency": Case(
            "One worker, 10,000 a second", partial(measure_worker_latency, seconds=seconds)
        ),
        "echo": Case(
            "Stock Faust echo, 1,000 a second", partial(measure_echo_latency, seconds=seconds)
        ),
        "decode": busy_case("Decode only, JSON", measure_decoder, json_input),
        "decode-frames": busy_case("Decode only, frames", measure_decoder, frame_input),
        **peer_cases,
        **weather_peer_cases,
    }


def build_sweep_cases(trade_count: int) -> dict[str, Case]:
    """Return cases of one worker on JSON, each differing from "baseline" in one parameter."""
    baseline_count, baseline_options = trade_count // 2, ProducerOptions(send_final_heartbeat=True)

    def build_sweep(
        title: str,
        count: int = baseline_count,
        options: ProducerOptions = baseline_options,
        features: str = "",
        **scenario_changes: int,
    ) -> Case:
        env = {"PROBBOT_MODEL__FEATURES": features} if features else {}
        scenario = busy(count, **scenario_changes)

        def get_dataset(environment: Environment) -> Dataset:
            return replace(ensure_simulated_dataset(environment, scenario), env=env)

        return _build_case(get_dataset, title, measure_workers, options)

    small_batches = replace(baseline_options, compression="none", batch_bytes=16_384)
    invalid_records = replace(baseline_options, invalid_interval=1000)
    return {
        "baseline": build_sweep(f"{baseline_count:,} trades, 1,000 open markets"),
        "short": build_sweep(f"{trade_count // 40:,} trades", trade_count // 40),
        "markets": build_sweep("1,000,000 open markets", open_markets=1_000_000),
        "few-buckets": build_sweep("Few buckets", features='["price", "category"]', categories=9),
        "many-buckets": build_sweep("Many buckets", categories=200),
        "small-batches": build_sweep("Uncompressed batches of 16 kB", options=small_batches),
        "invalid": build_sweep("One invalid record in 1,000", options=invalid_records),
        "long": build_sweep(f"{5 * trade_count:,} trades", 5 * trade_count),
    }


def _build_case(
    get_dataset: Callable[[Environment], Dataset],
    title: str,
    measure: Callable[..., Metrics],
    *arguments: object,
) -> Case:
    """Return a case whose data set is only generated when the case runs."""
    return Case(
        title, lambda environment: measure(environment, get_dataset(environment), *arguments)
    )
