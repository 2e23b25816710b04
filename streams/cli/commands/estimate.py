"""`probbot estimate`."""

from typing import Annotated

import typer

from streams.cli.files import InputFileReader, with_file_options
from streams.cli.options import AsJson, ConfigFile

app = typer.Typer()

_EXAMPLES = """Example: probbot estimate --wins 8 --trials 28 --prior 2,8 --price 0.22

Example: probbot estimate --backtest 550/1000 --wins 14 --trials 30 --price 0.45

Example: probbot estimate --from outcomes.csv --where league=major --where home=true
"""


@app.command("estimate", epilog=_EXAMPLES, context_settings={"allow_extra_args": True})
@with_file_options
def estimate_win_rate(
    context: typer.Context,
    wins: Annotated[float | None, typer.Option(metavar="K", help="The number of wins.")] = None,
    trials: Annotated[float | None, typer.Option(metavar="N", help="The number of trials.")] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="Outcomes, one trial per row.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The bucket to estimate, coarsest feature first."),
    ] = None,
    cuts: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="Cut a numeric feature into ranges."),
    ] = None,
    min_trials: Annotated[
        float | None, typer.Option(help="With fewer trials, use a coarser bucket; default 8.")
    ] = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="Shrink towards the coarser buckets; never fall back.")
    ] = False,
    half_life: Annotated[
        str | None,
        typer.Option(help="The half-life of a row's weight, such as 180d; needs a ts column."),
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option(
            help="A,B, laplace (default), jeffreys, or with --from moments or likelihood."
        ),
    ] = None,
    prior_mean: Annotated[float | None, typer.Option(help="Centre the prior on this rate.")] = None,
    backtest: Annotated[
        str | None, typer.Option(metavar="WINS/TRIALS", help="Centre the prior on a backtest.")
    ] = None,
    prior_strength: Annotated[
        float | None, typer.Option(help="That prior's weight, in trials; default 20.")
    ] = None,
    price: Annotated[float | None, typer.Option(help="The price of YES, such as 0.22.")] = None,
    fee: Annotated[float, typer.Option(help="The fee per contract, such as 0.01.")] = 0,
    kelly_fraction: Annotated[
        float | None, typer.Option(help="The fraction of the Kelly stake; default 0.25.")
    ] = None,
    event_cap: Annotated[
        float | None, typer.Option(help="The largest stake, as a fraction; default 0.02.")
    ] = None,
    level: Annotated[float | None, typer.Option(help="The credible level; default 0.95.")] = None,
    as_json: AsJson = False,
    config_file: ConfigFile = None,
    *,
    files: InputFileReader,
) -> None:
    """Estimate a win rate and a stake, from counts or from a file of outcomes."""
    import json

    from probbot.errors import InvalidInput
    from probbot.stats import checks
    from streams.cli.estimating.defaults import load_defaults
    from streams.cli.estimating.prior import EMPIRICAL_PRIORS, PriorOptions
    from streams.cli.estimating.result import DecisionOptions, Estimate, build_result
    from streams.cli.estimating.text import format_result

    if context.args and not where:
        raise InvalidInput(f"{context.args[0]!r} follows no option; see probbot estimate --help")
    defaults = load_defaults(config_file)
    prior_name = None if prior is None else prior.lower()
    prior_options = PriorOptions(prior_name, prior_mean, prior_strength, backtest)
    base_prior = prior_options.build_prior(defaults.prior)
    kelly_fraction = defaults.kelly_fraction if kelly_fraction is None else kelly_fraction
    event_cap = defaults.event_cap if event_cap is None else event_cap
    decision_options = DecisionOptions(
        level=defaults.level
        if level is None
        else float(checks.require_open_probability("--level", level)),
        max_width=defaults.max_width,
        price=None if price is None else float(checks.require_open_probability("--price", price)),
        fee=float(checks.require_probability("--fee", fee)),
        kelly_fraction=float(checks.require_probability("--kelly-fraction", kelly_fraction)),
        event_cap=float(checks.require_probability("--event-cap", event_cap)),
    )

    if source is None:
        if wins is None or trials is None:
            raise InvalidInput("give --wins and --trials, or --from FILE")
        if where or cuts or pool or half_life or prior_name in EMPIRICAL_PRIORS:
            raise InvalidInput(
                "--where, --cuts, --pool, --half-life and a fitted --prior need --from"
            )
        checks.require_counts(wins, trials, ("--wins", "--trials"))
        notes = ["--wins is a count, not a rate; it is taken as a decayed one"] if wins % 1 else []
        estimate = Estimate(wins, trials, base_prior, base_prior.update(wins, trials), notes=notes)
    else:
        from streams.cli.estimating.outcomes import estimate_bucket
        from streams.cli.estimating.query import (
            BucketQuery,
            parse_assignments,
            parse_cuts,
            parse_half_life,
        )
        from streams.config import load_config

        if wins is not None or trials is not None:
            raise InvalidInput("give --wins and --trials, or --from FILE, not both")
        if pool and prior_name in EMPIRICAL_PRIORS:
            raise InvalidInput(f"--pool fits its own priors: omit --prior {prior_name}")
        conditions = parse_assignments([*(where or ()), *context.args], "--where", "league=major")
        if min_trials is None:
            min_trials = defaults.min_trials
        query = BucketQuery(
            where=conditions,
            cuts={**defaults.cuts, **parse_cuts(cuts or (), conditions)},
            min_trials=float(checks.require_non_negative("--min-trials", min_trials)),
            prior=base_prior,
            prior_name=prior_name,
            pool=pool,
            half_life_seconds=None if half_life is None else parse_half_life(half_life),
        )
        estimate = estimate_bucket(
            files.read_outcomes(source, load_config(config_file).files), query
        )

    result = build_result(estimate, decision_options)
    print(json.dumps(result) if as_json else format_result(result, decision_options))
