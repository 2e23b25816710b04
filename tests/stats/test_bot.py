import subprocess
import sys

import pytest

import probbot
from probbot import Buckets, InvalidInput, ProbabilityBot


def test_scalar_input_gives_python_scalars():
    result = ProbabilityBot(2, 8).estimate(3, 3)
    expected = {"prob": 0.3846, "low": 0.1517, "high": 0.6511, "width": 0.4994, "n": 3}
    assert result == pytest.approx(expected, abs=1e-4)
    assert {type(value) for value in result.values()} == {float, int}


def test_only_a_narrow_interval_is_tradeable():
    result = ProbabilityBot().edge([40, 50], [80, 100], [0.4, 0.6])
    assert result["tradeable"].tolist() == [False, True]
    assert result["edge"] == pytest.approx([0.1, -0.1])


def test_estimate_uses_the_fitted_prior():
    bot = ProbabilityBot()
    bot.fit_prior([0.1, 0.3])
    assert bot.estimate(1, 5)["prob"] == pytest.approx(4 / 20)


@pytest.mark.parametrize("rates", [[], [0.4], [0.1] * 3, [0.3, 0.1 + 0.2], [0, 1, 1], [0, 0]])
def test_prior_is_unchanged_when_no_beta_has_the_moments(rates):
    bot = ProbabilityBot(2, 8)
    bot.fit_prior(rates)
    assert (bot.alpha_prior, bot.beta_prior) == (2, 8)


def test_min_trials_selects_the_bucket():
    buckets = Buckets({"league": ["a"] * 8 + ["b"]}, [1] * 8 + [0])
    assert ProbabilityBot().lookup(buckets, {"league": "a"})["bucket"] == "league=a"
    assert ProbabilityBot(min_trials=9).lookup(buckets, {"league": "a"})["n"] == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((9, 5, 0.5), r"k \(9\).* n \(5\)"), ((1, 5, 22), "market_price.*22")],
)
def test_invalid_input_error_names_the_argument(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        ProbabilityBot().edge(*arguments)


def test_every_public_name_imports_and_has_a_docstring():
    assert all(getattr(probbot, name).__doc__ for name in probbot.__all__)
    assert not hasattr(probbot, "unknown_name")


def test_importing_the_package_does_not_import_numpy():
    code = "import sys, probbot; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
