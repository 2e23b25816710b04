import json


def test_explanation_reproduces_a_signal_of_a_backtest(bare_cli, tmp_path):
    simulation = "simulate", "--out", "data", "--preset", "demo", "--set", "events=600"
    assert bare_cli.invoke(*simulation).returncode == 0
    inputs = "data/trades.parquet", "data/resolutions.parquet"
    assert bare_cli.invoke("backtest", *inputs, "--out", "out").returncode == 0
    signals = map(json.loads, (tmp_path / "out/signals.jsonl").read_text().splitlines())
    opened_signals = [signal for signal in signals if signal["status"] == "open"]
    signal = opened_signals[len(opened_signals) // 2]
    command = "explain", signal["market"], "--backtest", "out", "--signal", signal["id"]

    explanation = json.loads(bare_cli.invoke(*command, "--json").stdout)
    assert explanation["signal"] == signal
    assert signal["bucket"] in [level["bucket"] for level in explanation["levels"]]
    assert f"Signal {signal['id']}" in bare_cli.invoke(*command).stdout
    assert "no such trade" in bare_cli.invoke("explain", "unknown", "--backtest", "out").stderr
    stderr = bare_cli.invoke("explain", "x", "--backtest", "data").stderr
    assert "not a backtest directory" in stderr
