"""Capture of a backtest directory, its input files, and the explanation of one signal."""

import json

from tests.format.fixture_files import dump_directory

# Not defaults, so that `explain` gives the expected output only if it reads them from run.json.
VARIABLES = {
    "PROBBOT_MODEL__FEATURES": '["price", "taker"]',
    "PROBBOT_MONEY__MIN_EVENTS": "10",
    "PROBBOT_MONEY__MIN_PERIODS": "4",
    "PROBBOT_MONEY__CAUTION": "0.5",
}
_SCENARIO = {"events": 300, "days": 20, "trades_per_event": 6, "slope": 8, "siblings": 1}
_SCENARIO |= {"categories": 1, "biased_categories": 1, "labels": False}


def capture_backtest(release):
    root = release.directory.resolve() / "backtest"
    inputs = [root / "input/trades.parquet", root / "input/resolutions.parquet"]
    options = [f"--set={name}={value}" for name, value in _SCENARIO.items()]
    release.run("simulate", "--preset", "demo", "--out", root / "input", *options)
    release.run("backtest", *inputs, "--out", root / "results", env=VARIABLES)

    files = dump_directory(root)
    files["results/run.json"] = files["results/run.json"].replace(bytes(root), b"$ROOT")
    signals = map(json.loads, files["results/signals.jsonl"].splitlines())
    signal = next(signal for signal in signals if signal["tradeable"])
    arguments = ["explain", signal["market"], "--signal", signal["id"], "--json"]
    explanation = release.run(*arguments, "--backtest", root / "results")
    return {
        "variables": VARIABLES,
        "files": files,
        "explain_arguments": arguments,
        "explanation": json.loads(explanation),
    }
