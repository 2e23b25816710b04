"""Check verdicts, expected profits and stakes against outcomes, on real and simulated markets.

From the project's root: python -m benchmarks.money [real] [fair] [noisy] [edge]
`real` needs the data sets in --data. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from probbot.engine.loop import run_engine
from probbot.history.files import read_events
from probbot.history.simulate import preset, simulate
from probbot.report.summary_builder import SummaryBuilder
from probbot.report.verdict import format_signed_cents
from probbot.settings.engine import Settings

QUOTED_MARKETS = {"spread": 0.02, "quotes": True, "takers": True, "sizes": True}
FAIR_PRESETS = ("spread", "deadlines", "correlated", "overlapping")
# Each round has a fixed cost, so with hourly rounds the hundreds of runs would take an hour.
DAILY_REFRESH = {"time": {"refresh": "1d"}}

Check = tuple[str, bool]
"""A line of output, and whether its target is met."""


def run_backtest(trades, resolutions, setting_values):
    """Return the backtest's summary, and the number of its signals on the NO side."""
    settings = Settings.model_validate(setting_values)
    review, no_signal_count = SummaryBuilder(settings, resolutions), 0
    for output in run_engine(settings, trades, resolutions):
        review.add(output)
        no_signal_count += len(output.signals.filter(pc.field("side") == "no"))
    return review.build_summary(), no_signal_count


def backtest_preset(name, seed, setting_values, **scenario_changes):
    """Return the simulation of the preset `name`, and the summary of its backtest."""
    simulation = simulate(preset(name, seed=seed, **scenario_changes))
    summary, _ = run_backtest([simulation.trades], [simulation.resolutions], setting_values)
    return simulation, summary


def check_real_markets(options) -> Iterator[Check]:
    """Earned profit must not be more than two standard errors below expected profit."""
    for name in ("kalshi-weather", "football", "forecastbench"):
        trades = list(read_events("trades", options.data / name / "trades.parquet"))
        resolutions = list(read_events("resolutions", options.data / name / "resolutions.parquet"))
        summary, no_signal_count = run_backtest(trades, resolutions, {})
        print(f"{name}: {summary['signals']:,} signals; {summary['verdict']['answer']}")
        for subset in ("all", "tradeable"):
            profit = summary[subset]
            shortfall = (profit["expected"] or 0) - (profit["earned"] or 0)
            is_met = shortfall <= 2 * (profit["se"] or 0)
            if (name, subset) == ("kalshi-weather", "all"):
                is_met = is_met and shortfall <= 0.015 and profit["events"] >= 200
            means = (
                f"{k} {format_signed_cents(profit[k])}"
                for k in ("claimed", "expected", "earned", "se")
            )
            counts = f"{profit['fills']:,} fills in {profit['events']:,} events"
            yield f"  {subset}: {counts}, {', '.join(means)}", is_met
        if name == "football":
            yield f"  NO signals: {no_signal_count}", no_signal_count == 0


def check_fair_markets(
    options, setting_values=DAILY_REFRESH, scenario_changes=QUOTED_MARKETS
) -> Iterator[Check]:
    """At most 5% of the verdicts may be "edge". There are no fees, which makes one more likely."""
    edge_count = 0
    for index, name in enumerate(FAIR_PRESETS):
        verdicts: Counter[str] = Counter()
        fill_count = staked_run_count = 0
        end_seed = options.seed + options.fair_seeds
        for seed in range(options.seed + index, end_seed, len(FAIR_PRESETS)):
            _, summary = backtest_preset(
                name, seed, setting_values, events=5000, fee_rate=None, **scenario_changes
            )
            verdicts[summary["verdict"]["answer"]] += 1
            fill_count += summary["all"]["fills"]
            staked_run_count += summary["tradeable_signals"] > 0
        edge_count += verdicts["edge"]
        print(
            f"  {name}: {dict(verdicts)}; {fill_count:,} fills in all; "
            f"{staked_run_count} runs with a stake"
        )
    is_met = edge_count <= options.fair_seeds / 20
    yield f"  an edge in {edge_count} of {options.fair_seeds}", is_met


def check_noisy_signals(options) -> Iterator[Check]:
    """The worst case for the verdict: 5% intervals signal on noise, and there is no spread."""
    setting_values = DAILY_REFRESH | {"model": {"level": 0.05}}
    return check_fair_markets(options, setting_values, QUOTED_MARKETS | {"spread": 0})


def check_planted_edge(options) -> Iterator[Check]:
    """A planted edge must be detected, half of it earned, and its size predicted to within 25%."""
    edge_count, oracle_profit = 0, 0.0
    totals: dict[str, dict[str, float]] = {
        subset: defaultdict(float) for subset in ("all", "tradeable")
    }
    for seed in range(options.seed, options.seed + options.edge_seeds):
        simulation, summary = backtest_preset("edge", seed, DAILY_REFRESH)
        edge_count += summary["verdict"]["answer"] == "edge"
        oracle_profit += compute_oracle_profit(simulation)
        for subset, total in totals.items():
            profit = summary[subset]
            for name in ("claimed", "expected", "earned"):
                total[name] += (profit[name] or 0) * profit["contracts"]
    is_met = edge_count >= 0.8 * options.edge_seeds
    yield f"  an edge in {edge_count} of {options.edge_seeds}", is_met
    for subset, total in totals.items():
        fraction = total["earned"] / oracle_profit
        yield f"  {subset}: {fraction:.2f} of the oracle's profit", fraction >= 0.5
        for prediction in ("expected", "claimed"):
            ratio = total["earned"] / total[prediction]
            yield f"  {subset}: earned over {prediction} {ratio:.2f}", 0.75 <= ratio <= 1.25


def compute_oracle_profit(simulation) -> float:
    """Return the profit of a trader who knows the true probabilities.

    It places one order in each market, filled at the first ask that is below the true probability
    after the fee.
    """
    trades = simulation.trades
    ask, ask_size, truth, fee_rate = (
        trades[name].to_numpy() for name in ("ask", "ask_size", "truth", "fee_rate")
    )
    cost = ask + fee_rate * ask * (1 - ask)
    profitable_rows = np.flatnonzero(truth > cost)
    market = pc.dictionary_encode(trades["market"].combine_chunks()).indices.to_numpy()
    first_rows = profitable_rows[np.unique(market[profitable_rows], return_index=True)[1]]
    contracts = np.minimum(ask_size[first_rows], Settings().money.order_size)
    return float((simulation.won - cost)[first_rows] @ contracts)


PARTS = {
    "real": check_real_markets,
    "fair": check_fair_markets,
    "noisy": check_noisy_signals,
    "edge": check_planted_edge,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default all")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--fair-seeds", type=int, default=200)
    parser.add_argument("--edge-seeds", type=int, default=20)
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - PARTS.keys():
        parser.error(f"unknown part {unknown_parts.pop()!r}")
    has_missed_target = False
    for name in options.parts or PARTS:
        if name == "real" and not options.data.is_dir():
            print(f"real: skipped, because {options.data} is not a directory")
            continue
        print(f"== {name}", flush=True)
        for line, is_met in PARTS[name](options):
            print(line if is_met else f"{line}  MISSED", flush=True)
            has_missed_target |= not is_met
    sys.exit(has_missed_target)


if __name__ == "__main__":
    main()
