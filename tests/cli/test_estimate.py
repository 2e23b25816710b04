import json

import pytest
from scipy import stats

from streams.cli.estimating.defaults import Defaults, load_defaults

# league, home, odds, wins, trials
BUCKET_COUNTS = [
    ("major", "true", 1.5, 30, 40),
    ("major", "false", 2.5, 2, 5),
    ("minor", "true", 2, 10, 40),
    ("cup", "true", 3.5, 10, 20),
]


@pytest.fixture(autouse=True)
def outcomes_file(tmp_path):
    rows = [
        f"{league},{home},{odds},{int(row < wins)}\n"
        for league, home, odds, wins, trials in BUCKET_COUNTS
        for row in range(trials)
    ]
    (tmp_path / "outcomes.csv").write_text("League,home,odds,won\n" + "".join(rows))


@pytest.fixture
def run_estimate(bare_cli):
    def run(options, env=None):
        result = bare_cli.invoke("estimate", *options.split(), "--json", env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "--wins 8 --trials 28 --prior 2,8 --price 0.22",
            {"prob": 0.2632, "low": 0.1379, "high": 0.4120, "data_weight": 0.7368, "n": 28}
            | {"edge": 0.0432, "signal": None, "tradeable": False, "stake": 0},
        ),
        (
            "--wins 3 --trials 3 --prior 2,8",
            {"prob": 0.3846, "low": 0.1517, "high": 0.6511, "tradeable": False, "stake": None},
        ),
        ("--wins 3 --trials 3", {"prob": 0.8}),
        ("--wins 3 --trials 3 --prior Jeffreys", {"prob": 0.875}),
        ("--wins 14 --trials 30 --prior laplace", {"prob": 0.46875}),
        ("--wins 14 --trials 30 --prior-mean 0.55 --prior-strength 20", {"prob": 0.5}),
        ("--wins 14 --trials 30 --backtest 550/1000 --price 0.5", {"chance_above_price": 0.5}),
        ("--wins 9 --trials 10 --price 0.1", {"signal": "yes", "tradeable": False, "stake": 0}),
    ],
)
def test_counts_give_the_textbook_values(run_estimate, options, expected):
    result = run_estimate(options)
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=5e-5)


def test_a_rate_given_as_wins_adds_a_note(run_estimate):
    assert "not a rate" in run_estimate("--wins 0.55 --trials 30")["notes"][0]


def test_a_price_inside_a_narrow_interval_gets_no_stake(run_estimate, bare_cli):
    arguments = "--wins 29 --trials 30 --price 0.85"
    result = run_estimate(arguments)
    assert (result["tradeable"], result["signal"], result["stake"]) == (True, None, 0)
    assert "stake      0: no signal" in bare_cli.invoke("estimate", *arguments.split()).stdout


def test_the_default_stake_is_a_quarter_of_kelly_up_to_the_event_cap(run_estimate):
    edge, sd = 0.04, stats.beta(5400, 4600).std()
    result = run_estimate("--wins 5399 --trials 9998 --price 0.5")
    assert result["stake"] == pytest.approx(0.25 * edge / 0.5 * (1 - sd / edge))
    assert run_estimate("--wins 29 --trials 30 --price 0.5")["stake"] == 0.02


def test_the_stake_follows_the_money_settings(run_estimate, bare_cli):
    arguments, path = "--wins 5399 --trials 9998 --price 0.5", bare_cli.directory / "probbot.toml"
    default_stake = run_estimate(arguments)["stake"]
    path.write_text("[money]\nkelly = 0.5\nevent_cap = 0.1")
    assert run_estimate(arguments)["stake"] == pytest.approx(2 * default_stake)
    assert run_estimate(f"{arguments} --event-cap 0.01")["stake"] == 0.01


def test_a_price_above_a_narrow_interval_stakes_on_no(run_estimate):
    result = run_estimate(
        "--wins 79 --trials 198 --price 0.52 --fee 0.02 --kelly-fraction 0.5 --event-cap 1"
    )
    assert (result["signal"], result["side"]) == ("no", "no")
    assert result["stake"] == pytest.approx(0.1 * (1 - stats.beta(80, 120).std() / 0.1))


@pytest.mark.parametrize(
    ("options", "bucket", "wins", "trials"),
    [
        ("", "all", 52, 105),
        ("--where league=major --where home=true", "league=major/home=true", 30, 40),
        ("--where League=MAJOR home=false", "league=major", 32, 45),
        ("--where league=major home=false --min-trials 5", "league=major/home=false", 2, 5),
        ("--where odds=2.0", "odds=2", 10, 40),
        ("--where odds=2.2 --cuts odds=2,3", "odds=2..3", 12, 45),
    ],
)
def test_the_finest_bucket_with_enough_trials_is_selected(
    run_estimate, options, bucket, wins, trials
):
    result = run_estimate(f"--from outcomes.csv {options}")
    assert (result["bucket"], result["n"]) == (bucket, trials)
    assert result["prob"] == pytest.approx((wins + 1) / (trials + 2))


def test_a_value_that_no_row_has_adds_a_note(bare_cli):
    text = bare_cli.invoke("estimate", "--from", "outcomes.csv", "--where", "league=majr").stdout
    assert "all: 52 of 105  <- answers" in text
    assert "no row has league=majr; its values are 'major', 'minor', 'cup'" in text


@pytest.mark.parametrize("option", ["--prior moments", "--prior likelihood", "--pool"])
def test_a_bucket_is_shrunk_towards_the_others(run_estimate, option):
    result = run_estimate(f"--from outcomes.csv --where league=minor {option}")
    assert 0.27 < result["prob"] < 0.35
    assert result["notes"] == []


def test_a_prior_that_cannot_be_fitted_adds_a_note(run_estimate):
    result = run_estimate("--from outcomes.csv --prior likelihood")
    assert result["prior"] == [1, 1]
    assert "no prior can be fitted" in result["notes"][0]


def test_old_rows_decay_and_duplicate_market_ids_add_a_note(run_estimate, tmp_path):
    (tmp_path / "dated.csv").write_text("date,market,won\n2024-01-01,a,yes\n2024-01-11,a,no\n")
    result = run_estimate("--from dated.csv --half-life 10d")
    assert (result["wins"], result["n"]) == (0.5, 1.5)
    assert "too narrow" in result["notes"][0]


def test_control_characters_from_a_file_are_escaped(bare_cli, tmp_path):
    (tmp_path / "escape.csv").write_text("league,won\n\x1b[2Jx,1\n")
    result = bare_cli.invoke("estimate", "--from", "escape.csv", "--where", "league=a")
    assert "[2Jx" in result.stdout
    assert "\x1b" not in result.stdout


def test_settings_apply_and_options_override_them(run_estimate, tmp_path):
    counts = "--wins 3 --trials 3"
    assert run_estimate(counts, env={"PROBBOT_MODEL__LEVEL": "0.5"})["level"] == 0.5
    (tmp_path / "probbot.toml").write_text("[model]\nprior = [2, 8]\n")
    assert run_estimate(counts)["prior"] == [2, 8]
    assert run_estimate(f"{counts} --prior laplace")["prior"] == [1, 1]


def test_an_empty_settings_file_changes_nothing(tmp_path):
    (tmp_path / "empty.toml").touch()
    assert load_defaults(tmp_path / "empty.toml") == Defaults()


def test_an_estimate_from_counts_imports_no_slow_module(bare_cli):
    arguments = "estimate", "--wins", "1", "--trials", "2"
    result = bare_cli.run(*arguments, env={"PYTHONVERBOSE": "1"}, fork=False)
    assert "import 'numpy'" in result.stderr
    for name in ("streams.config", "pyarrow", "rich", "scipy.stats", "scipy.optimize"):
        assert f"import '{name}'" not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--wins 9 --trials 5", "--wins (9) cannot be more than --trials (5)"),
        ("--wins 1 --trials 1e300", "--trials must be at most"),
        ("--wins -1 --trials 5", "--wins must be 0 or more"),
        ("--wins 1 --trials nan", "--trials must be a finite number"),
        ("--wins 1 --trials 5 --price 22", "--price must be strictly between 0 and 1"),
        ("--wins 1 --trials 5 --prior 0,1", "--prior must be above 0"),
        ("--wins 1 --trials 5 --prior flat", "--prior takes A,B"),
        ("--wins 1 --trials 5 --prior 1,1 --backtest 1/2", "only one of"),
        ("--wins 1 --trials 5 --backtest 9/5", "backtest wins (9)"),
        ("--wins 1 --trials 5 --where a=b", "need --from"),
        ("--wins 1 --trials 5 0.3", "'0.3' follows no option"),
        ("--wins 1", "give --wins and --trials"),
        ("--from outcomes.csv --where leage=a", "'leage' is not a feature of the file"),
        ("--from outcomes.csv --where odds>=2", "--cuts makes ranges"),
        ("--from outcomes.csv --half-life 5d", "needs a column of times"),
        ("--from outcomes.csv --half-life 180", "with a unit"),
    ],
)
def test_invalid_input_is_rejected_in_one_line(bare_cli, options, message):
    result = bare_cli.invoke("estimate", *options.split())
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
