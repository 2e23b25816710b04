import json
import signal
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probbot.backtesting import writer
from probbot.events.schema import FILL_SCHEMA
from probbot.history.simulate import preset, simulate
from tests.command_line import CommandLine

OUTPUT_FILES = {"run.json", "signals.jsonl", "fills.parquet", "report.html", "summary.json"}
COMMAND = ("backtest", "trades.parquet", "resolutions.parquet", "--out", "out")
HOLDOUT = "2020-01-20"
SETTINGS = 'time.refresh = "6h"\nmoney.bankroll = 10000'


def write_inputs(directory, trades, resolutions, settings=SETTINGS):
    pq.write_table(trades, directory / "trades.parquet")
    pq.write_table(resolutions, directory / "resolutions.parquet")
    (directory / "probbot.toml").write_text(settings)
    return directory


def invoke_backtest(directory, *options, expected_status=0):
    result = CommandLine(directory, {}).invoke(*COMMAND, "--config", "probbot.toml", *options)
    assert result.returncode == expected_status, result.stderr
    return result


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def small_inputs(tmp_path):
    data = simulate(preset("fair", events=30, days=3))
    return write_inputs(tmp_path, data.trades, data.resolutions)


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    """A backtest of biased prices, with unsorted trades and open, early and corrected results."""
    data = simulate(preset("demo", cut_off=True, early=0.3, void=0.02, underlyings=40))
    resolutions = data.resolutions.to_pylist()
    for row in resolutions[::20]:
        resolutions.append(row | {"ts": row["ts"].replace(microsecond=999_999), "result": "void"})
    # These markets have trades after their resolution.
    for row in resolutions[7::20]:
        row["ts"] = row["ts"].replace(hour=0, minute=0, second=1)
    trades = data.trades.take(np.random.default_rng(0).permutation(len(data.trades)))
    directory = tmp_path_factory.mktemp("backtest")
    write_inputs(directory, trades, pa.Table.from_pylist(resolutions))
    stdout = invoke_backtest(directory, "--predictions", "--holdout", HOLDOUT).stdout
    with duckdb.connect() as database:
        database.sql(f"""
            set timezone = 'UTC';
            create table trades as from '{directory}/trades.parquet';
            create table results as
                select market, min(ts) as resolved_at, arg_max(result, ts) as result
                from '{directory}/resolutions.parquet' group by market;
            create table signals as select * replace (ts::timestamptz as ts)
                from read_json('{directory}/out/signals.jsonl', sample_size = -1);
            create table fills as
                select f.*, s.ts as signal_ts, s.* exclude (ts, price, fee, contracts)
                from '{directory}/out/fills.parquet' f left join signals s on signal = id;
        """)
        yield SimpleNamespace(
            output_directory=directory / "out",
            trades=trades,
            stdout=stdout,
            summary=json.loads((directory / "out" / "summary.json").read_text()),
            query_row=lambda query: database.sql(query).fetchall()[0],
        )


def test_true_edge_is_detected_staked_and_printed(backtest):
    assert backtest.summary["verdict"]["answer"] == "edge"
    assert backtest.summary["bankroll"]["total_return"] > 0
    assert "Verdict: edge." in backtest.stdout
    assert "Holdout verdict: " in backtest.stdout
    assert set(read_files(backtest.output_directory)) == OUTPUT_FILES | {"predictions.parquet"}


def test_fill_follows_its_signal_respects_the_limit_and_precedes_the_resolution(backtest):
    assert pq.read_schema(backtest.output_directory / "fills.parquet") == FILL_SCHEMA
    fill_count, signal_count, valid_count = backtest.query_row("""
        select count(*), count(distinct signal), count_if(
            ts > signal_ts and price <= "limit" and contracts <= 100
            and (resolved_at is null or ts < resolved_at)
            and abs(fee - 0.07 * price * (1 - price)) < 1e-9
        ) from fills left join results using (market)
    """)
    assert fill_count == signal_count == valid_count == backtest.summary["fills"] > 1000


def test_profit_covers_only_markets_that_closed_by_the_end_of_the_data(backtest):
    query = """
        select count(*), sum(contracts * ((side = result)::int - price - fee))
        from fills join results using (market)
        join (select market, max(closes_at) as close_ts from trades group by market) using (market)
        where result <> 'void' and {}
    """
    is_closed = f"close_ts <= '{backtest.summary['data']['end']}'"
    for profit, condition in [
        (backtest.summary["all"], is_closed),
        (backtest.summary["tradeable"], f"{is_closed} and stake > 0"),
        (backtest.summary["holdout"]["after"]["all"], f"{is_closed} and ts >= '{HOLDOUT}'"),
    ]:
        expected = backtest.query_row(query.format(condition))
        assert (profit["fills"], profit["dollars"]) == pytest.approx(expected)
    assert backtest.query_row(query.format(f"not {is_closed}"))[0] > 0


def test_each_breakdown_sums_to_the_total(backtest):
    summary = backtest.summary
    periods = summary["holdout"]["before"], summary["holdout"]["after"]
    by_period = [period["all"] for period in periods]
    for rows in (summary["by_month"], summary["by_category"], by_period):
        assert sum(row["dollars"] for row in rows) == pytest.approx(summary["all"]["dollars"])
    for rows in (summary["scores_by_month"], [period["scores"] for period in periods]):
        assert sum(row["trials"] for row in rows) == summary["scores"]["trials"]
    (opened_count,) = backtest.query_row("select count(*) from signals where status = 'open'")
    assert sum(period["signals"] for period in periods) == summary["signals"] == opened_count
    (categories,) = backtest.query_row("select list(distinct category) from fills")
    assert {row["name"] for row in summary["by_category"]} == set(categories)


def test_filled_stakes_respect_the_event_cap(backtest):
    (max_event_stake,) = backtest.query_row("""
        select max(event_stake) from (
            select sum(stake) as event_stake from fills
            where event not in (
                select event from trades join results using (market) where ts >= resolved_at
            ) group by event
        )
    """)
    assert max_event_stake == pytest.approx(0.02, abs=1e-6)


def test_prediction_row_is_the_index_in_an_unsorted_input_file(backtest):
    predictions = pq.read_table(backtest.output_directory / "predictions.parquet").sort_by("row")
    assert predictions["row"].to_pylist() == list(range(len(backtest.trades)))
    prob = predictions["prob"].to_numpy()
    price, truth = (backtest.trades[name].to_numpy() for name in ("price", "truth"))
    assert np.abs(prob - truth).mean() < np.abs(price - truth).mean()


def test_missing_closes_at_gives_a_warning(small_inputs):
    assert "no scheduled close" not in invoke_backtest(small_inputs).stdout
    trades_path = small_inputs / "trades.parquet"
    pq.write_table(pq.read_table(trades_path).drop_columns("closes_at"), trades_path)
    stdout = invoke_backtest(small_inputs).stdout
    assert "no scheduled close" in stdout
    assert "Verdict: too little data." in stdout


def test_edge_verdict_mentions_missing_closes_at(tmp_path):
    data = simulate(preset("demo"))
    write_inputs(tmp_path, data.trades.drop_columns("closes_at"), data.resolutions)
    verdict = json.loads(invoke_backtest(tmp_path, "--json").stdout)["verdict"]
    assert verdict["answer"] == "edge"
    assert "no scheduled close" in verdict["reason"]


@pytest.mark.parametrize(("life", "expected"), [(1, "no edge"), (50, "too little data")])
def test_lack_of_signals_is_no_edge_only_if_events_follow_the_warm_up(tmp_path, life, expected):
    data = simulate(preset("spread", events=2000, days=20, life=life, spread=0.3))
    write_inputs(tmp_path, data.trades, data.resolutions, 'time.refresh = "1d"')
    assert f"Verdict: {expected}." in invoke_backtest(tmp_path).stdout


def test_resolutions_that_match_no_trade_give_a_warning(small_inputs):
    resolutions = pa.table({"market": ["other"], "ts": ["2020-01-02"], "result": ["yes"]})
    pq.write_table(resolutions, small_inputs / "resolutions.parquet")
    assert "names agree" in invoke_backtest(small_inputs).stdout


def test_json_option_leaves_only_the_summary_on_the_process_stdout(small_inputs, bare_cli):
    stdout = bare_cli.run(*COMMAND, "--json").stdout
    assert json.loads(stdout) == json.loads((small_inputs / "out" / "summary.json").read_text())


def test_second_run_replaces_the_first_and_keeps_other_files(small_inputs):
    invoke_backtest(small_inputs, "--predictions")
    (small_inputs / "out" / "notes.txt").write_text("user's file")
    invoke_backtest(small_inputs)
    assert set(read_files(small_inputs / "out")) == OUTPUT_FILES | {"notes.txt"}


def test_failed_run_leaves_the_previous_output_unchanged(small_inputs, monkeypatch):
    def raise_disk_full(summary):
        raise OSError(28, "No space left on device")

    invoke_backtest(small_inputs)
    expected = read_files(small_inputs / "out")
    monkeypatch.setattr(writer, "render", raise_disk_full)
    result = invoke_backtest(small_inputs, "--predictions", expected_status=1)
    assert "No space left" in result.stderr
    assert read_files(small_inputs / "out") == expected


def test_sigterm_removes_the_staging_directory_and_restores_the_handler(small_inputs, monkeypatch):
    def fail_test(signal_number, frame):
        pytest.fail("the command did not handle SIGTERM")

    monkeypatch.setattr(writer, "render", lambda summary: signal.raise_signal(signal.SIGTERM))
    previous_handler = signal.signal(signal.SIGTERM, fail_test)
    try:
        invoke_backtest(small_inputs, expected_status=130)
        assert signal.getsignal(signal.SIGTERM) is fail_test
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert list((small_inputs / "out").iterdir()) == []


def test_output_files_without_run_json_are_not_replaced(small_inputs):
    (small_inputs / "out").mkdir()
    (small_inputs / "out" / "fills.parquet").write_text("user's fills")
    assert "not from a backtest" in invoke_backtest(small_inputs, expected_status=1).stderr
    assert read_files(small_inputs / "out") == {"fills.parquet": b"user's fills"}


@pytest.mark.parametrize("date", ["1/2/2020", "0001-01-01T00:00+01:00"])
def test_invalid_holdout_date_is_rejected(small_inputs, date):
    result = invoke_backtest(small_inputs, "--holdout", date, expected_status=1)
    assert "--holdout" in result.stderr
    assert not (small_inputs / "out").exists()
