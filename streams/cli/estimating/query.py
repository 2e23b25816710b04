"""The options of `probbot estimate --from`, parsed."""

from collections.abc import Sequence
from dataclasses import dataclass

from probbot.errors import InvalidInput
from probbot.settings.durations import parse_duration
from probbot.stats.beta import Beta
from probbot.stats.checks import require_finite
from probbot.stats.levels import Cuts


@dataclass(frozen=True)
class BucketQuery:
    """The requested bucket, and how its estimate uses the other buckets."""

    where: dict[str, str]
    """The value of each feature, coarsest feature first."""
    cuts: Cuts
    min_trials: float
    prior: Beta
    prior_name: str | None
    pool: bool
    half_life_seconds: float | None


def parse_assignments(arguments: Sequence[str], option: str, example: str) -> dict[str, str]:
    """Parse NAME=VALUE `arguments` in order, lowercasing names. `example` is for error messages."""
    assignments: dict[str, str] = {}
    for argument in arguments:
        name, separator, value = (part.strip() for part in argument.partition("="))
        if not (name and separator and value) or name[-1] in "<>!":
            raise InvalidInput(
                f"write {option} like {example}, not {argument!r}; --cuts makes ranges"
            )
        if name.lower() in assignments:
            raise InvalidInput(f"{option} names {name!r} twice")
        assignments[name.lower()] = value
    return assignments


def parse_cuts(arguments: Sequence[str], where: dict[str, str]) -> dict[str, list[float]]:
    """Return the cut points of each feature in --cuts, which must also be in `where`."""
    cuts = {}
    for name, text in parse_assignments(arguments, "--cuts", "odds=1.5,2,3").items():
        if name not in where:
            raise InvalidInput(f"--cuts names {name!r}, which is not in any --where")
        cuts[name] = [parse_number(f"--cuts {name}", point) for point in text.split(",")]
    return cuts


def parse_half_life(text: str) -> float:
    """Return --half-life in seconds. Unlike a setting, it requires a unit."""
    try:
        seconds = float(str(parse_duration(text)))
    except ValueError as error:
        raise InvalidInput(f"--half-life: {error}") from None
    if text.strip()[-1].isdigit() or not 1 <= seconds < 1e12:
        raise InvalidInput(f'--half-life needs a duration with a unit, like "180d", not {text!r}')
    return seconds


def parse_number(option: str, text: str) -> float:
    try:
        return float(require_finite(option, float(text)))
    except ValueError:
        raise InvalidInput(f"{option} must be a number, not {text!r}") from None
