"""The prior that the options of `probbot estimate` specify."""

from dataclasses import dataclass

from probbot.errors import InvalidInput
from probbot.stats import checks, priors
from probbot.stats.beta import Beta

EMPIRICAL_PRIORS = ("moments", "likelihood")
_NAMED_PRIORS = {"laplace": priors.LAPLACE, "jeffreys": priors.JEFFREYS}


@dataclass(frozen=True)
class PriorOptions:
    """--prior, --prior-mean, --prior-strength and --backtest."""

    name: str | None
    mean: float | None
    strength: float | None
    backtest: str | None

    def __post_init__(self) -> None:
        if sum(option is not None for option in (self.name, self.mean, self.backtest)) > 1:
            raise InvalidInput("give only one of --prior, --prior-mean and --backtest")
        if self.strength is not None and self.mean is None and self.backtest is None:
            raise InvalidInput("--prior-strength needs --prior-mean or --backtest")

    def build_prior(self, default: Beta) -> Beta:
        """Return the prior. For an empirical prior, return `default`, the fallback of the fit."""
        strength = priors.BACKTEST_STRENGTH if self.strength is None else self.strength
        checks.require_positive("--prior-strength", strength)
        if self.mean is not None:
            return priors.mean_prior(
                checks.require_open_probability("--prior-mean", self.mean), strength
            )
        if self.backtest is not None:
            usage = "--backtest takes WINS/TRIALS, like 550/1000"
            wins, trials = _parse_pair(self.backtest, "/", usage)
            return priors.backtest_prior(wins, trials, strength)
        if self.name is None or self.name in EMPIRICAL_PRIORS:
            return default
        if self.name in _NAMED_PRIORS:
            return _NAMED_PRIORS[self.name]
        usage = "--prior takes A,B (like 2,8), laplace, jeffreys, moments or likelihood"
        return Beta(*checks.require_positive("--prior", _parse_pair(self.name, ",", usage)))


def _parse_pair(text: str, separator: str, usage: str) -> tuple[float, float]:
    try:
        first, second = map(float, text.split(separator))
    except ValueError:
        raise InvalidInput(f"{usage}, not {text!r}") from None
    return first, second
