"""The `probbot simulate` command."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from probbot.errors import InvalidInput
from streams.cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from probbot.history.simulate import Scenario, Simulated

app = typer.Typer()


@app.command(
    "simulate", epilog="Example: probbot simulate --out sim --preset biased --set spread=0.04"
)
def run_simulation(
    output_directory: Annotated[
        Path, typer.Option("--out", help="Directory for trades.parquet and resolutions.parquet.")
    ],
    preset: Annotated[
        str,
        typer.Option(
            help="Fair: fair, deadlines, correlated, overlapping, clipped, spread. "
            "Mispriced: biased, partly-biased, bias-ends, edge, busy, demo."
        ),
    ] = "fair",
    seed: Annotated[int, typer.Option(help="The same seed gives the same data.")] = 0,
    events: Annotated[int | None, typer.Option(help="The number of events.")] = None,
    trades: Annotated[int | None, typer.Option(help="The number of trades to sample.")] = None,
    open_markets: Annotated[
        int | None, typer.Option(help="How many markets the busy preset keeps open; default 1000.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change any field of the scenario."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Write simulated markets whose true probabilities are known."""
    import json

    from probbot.history.simulate import simulate
    from probbot.history.staging import stage_event_files
    from streams.config import load_config

    load_config(config)
    changes: dict[str, object] = {"seed": seed} | ({} if events is None else {"events": events})
    changes.update(map(_parse_assignment, assignments or []))
    scenario = _build_scenario(preset, trades, open_markets, changes)
    with stage_event_files(output_directory, force) as staging_directory:
        simulation = simulate(scenario)
        _write_with_progress(simulation, staging_directory)

    resolutions = simulation.resolutions
    end_time = resolutions["ts"][-1].as_py() if len(resolutions) else scenario.start
    if end_time > datetime.now(UTC):
        typer.echo("note: the data extends into the future, which a worker rejects", err=True)
    counts = {"trades": len(simulation.won), "resolutions": len(resolutions)}
    if as_json:
        details = {"out": str(output_directory), "scenario": scenario.model_dump(mode="json")}
        print(json.dumps(counts | details))
    else:
        counts_text = " and ".join(f"{count:,} {kind}" for kind, count in counts.items())
        print(f"Wrote {counts_text} to {output_directory}")


def _parse_assignment(assignment: str) -> tuple[str, str | None]:
    name, separator, value = assignment.partition("=")
    if not separator:
        raise InvalidInput(f"--set {assignment!r}: expected NAME=VALUE, such as spread=0.04")
    return name.strip().lower().replace("-", "_"), None if value == "none" else value


def _build_scenario(
    preset_name: str, trade_count: int | None, open_markets: int | None, changes: dict[str, object]
) -> "Scenario":
    from probbot.history.simulate import busy, preset

    if preset_name == "busy":
        if "events" in changes:
            raise InvalidInput("--preset busy takes --trades and --open-markets, not --events")
        sizes = {"trades": trade_count, "open_markets": open_markets}
        scenario = busy(**{name: size for name, size in sizes.items() if size is not None})
        return scenario.but(**changes)
    if open_markets is not None:
        raise InvalidInput("--open-markets needs --preset busy")
    scenario = preset(preset_name, **changes)
    if trade_count is None:
        return scenario
    return scenario.but(trades_per_event=trade_count / scenario.events)


def _write_with_progress(simulation: "Simulated", directory: Path) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from probbot.history.simulate.output import write_simulation

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Writing trades", total=len(simulation.won))
        write_simulation(simulation, directory, lambda row_count: progress.advance(task, row_count))
