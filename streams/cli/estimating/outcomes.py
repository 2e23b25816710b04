"""The posterior of one bucket in a user's file of outcomes."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.stats import priors
from probbot.stats.beta import Beta
from probbot.stats.buckets import Buckets
from probbot.stats.checks import Floats
from streams.cli.estimating.aggregation import MAX_LISTED_VALUES, aggregate_outcomes
from streams.cli.estimating.prior import EMPIRICAL_PRIORS
from streams.cli.estimating.query import BucketQuery, parse_number
from streams.cli.estimating.result import Estimate, simplify_count


def estimate_bucket(batches: Iterable[pa.Table], query: BucketQuery) -> Estimate:
    """Estimate the requested bucket, by pooling or by falling back to a coarser bucket."""
    counts = aggregate_outcomes(batches, query.where, query.cuts, query.half_life_seconds)
    features, notes = counts.features, counts.notes
    where = {name: _resolve_value(name, features[name], query, notes) for name in features}
    buckets = Buckets(features, counts.won.to_numpy(), query.cuts, counts.weights)
    path = buckets.path(where)
    requested = path[-1]
    prior: Beta | None
    if query.pool:
        selected, prior, posterior = requested, None, buckets.pooled(where, query.prior)
    else:
        selected, prior = buckets.fallback(where, query.min_trials), query.prior
        if selected != requested:
            notes.append(
                f"{requested.bucket} has under {query.min_trials:g} trials, so it falls back"
            )
        if query.prior_name in EMPIRICAL_PRIORS:
            fitted_prior = _fit_prior(
                *buckets.get_counts(path.index(selected)), selected.trials, query
            )
            if fitted_prior is None:
                notes.append(
                    "no prior can be fitted to the buckets at this level; the default is kept"
                )
            prior = fitted_prior or prior
        posterior = prior.update(selected.wins, selected.trials)
    nodes = [
        {"bucket": node.bucket, "wins": simplify_count(node.wins), "n": simplify_count(node.trials)}
        for node in path
    ]
    return Estimate(selected.wins, selected.trials, prior, posterior, selected.bucket, nodes, notes)


def _fit_prior(
    wins: Floats, trials: Floats, selected_trials: float, query: BucketQuery
) -> Beta | None:
    """Fit an empirical Bayes prior to the buckets of one level, or return None if none fits."""
    if query.prior_name == "moments":
        has_enough_trials = (trials >= query.min_trials) & (trials > 0)
        wins, trials = wins[has_enough_trials], trials[has_enough_trials]
        prior = priors.moments_prior(wins / trials)
    else:
        prior = priors.likelihood_prior(wins, trials)
    # Win rates that agree by chance give an arbitrarily strong prior, so its strength is capped
    # at the trial count of the other buckets.
    other_trials = trials.sum() - selected_trials
    if prior is None or other_trials <= 0:
        return None
    return priors.mean_prior(prior.mean, min(prior.strength, other_trials))


def _resolve_value(
    name: str, column: pa.ChunkedArray, query: BucketQuery, notes: list[str]
) -> object:
    """Return the value in `column` that `--where name` matches, or else append to `notes`.

    An exact match has priority, then a case-insensitive one, then a numerically equal one.
    """
    text = query.where[name]
    if name in query.cuts:
        return parse_number(f"--where {name}", text)
    values = pc.unique(column).drop_null()
    try:
        labels = values.cast(pa.string())
    except pa.ArrowException:
        raise InvalidInput(
            f"--where {name!r}: a column of {column.type} is not a feature"
        ) from None
    matches = labels.filter(pc.equal(labels, text))
    if not len(matches):
        matches = labels.filter(pc.equal(pc.utf8_lower(labels), text.lower()))
    if not len(matches) and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        number = parse_number(f"--where {name}", text)
        matches = labels.filter(pc.equal(values.cast(pa.float64(), safe=False), number))
    if len(matches) == 1:
        return matches[0].as_py()
    examples = ", ".join(repr(label[:40]) for label in labels[:MAX_LISTED_VALUES].to_pylist())
    suffix = ", ...; for ranges of numbers see --cuts" if len(labels) > MAX_LISTED_VALUES else ""
    notes.append(f"no row has {name}={text}; its values are {examples or 'none'}{suffix}")
    return text
