"""The result of `probbot estimate`, as text for a terminal."""

from typing import Any

from streams.cli.estimating.result import DecisionOptions


def format_result(result: dict[str, Any], options: DecisionOptions) -> str:
    """Return the output of `build_result` as lines with a label column."""
    rows: list[tuple[str, str]] = []
    for node in result["path"]:
        marker = "  <- answers" if node["bucket"] == result["bucket"] else ""
        text = f"{_escape_unprintable(node['bucket'])}: {_format_counts(node)}{marker}"
        rows.append(("" if rows else "bucket", text))
    interval = f"{result['low']:.4f} to {result['high']:.4f} ({options.level * 100:g}% credible)"
    tradeable = "yes: the width is under" if result["tradeable"] else "no: the width is not under"
    rows += [
        ("data", _format_data(result)),
        ("prior", _format_prior(result)),
        ("prob", f"{result['prob']:.4f}"),
        ("interval", interval),
        ("width", f"{result['width']:.4f}"),
        ("tradeable", f"{tradeable} {options.max_width:g}"),
    ]
    rows += _format_bet_rows(result, options) if options.price else [("stake", "needs --price")]
    rows += [("note", _escape_unprintable(note)) for note in result["notes"]]
    return "\n".join(f"{label:<11}{text}" for label, text in rows)


def _format_data(result: dict[str, Any]) -> str:
    if not result["n"]:
        return _format_counts(result)
    win_rate = result["wins"] / result["n"]
    low, high = result["wilson"]
    return f"{_format_counts(result)}; alone, {win_rate:.4f} (Wilson {low:.4f} to {high:.4f})"


def _format_prior(result: dict[str, Any]) -> str:
    if not result["prior"]:
        return "pooled from the coarser buckets"
    alpha, beta = result["prior"]
    return f"Beta({alpha:.4g}, {beta:.4g}); the data's weight is {result['data_weight']:.3f}"


def _format_bet_rows(result: dict[str, Any], options: DecisionOptions) -> list[tuple[str, str]]:
    chance = f"{result['chance_above_price']:.1%}"
    chance = {"0.0%": "under 0.1%", "100.0%": "over 99.9%"}.get(chance, chance)
    edge = f"{result['edge']:+.4f} at {options.price:g}; the chance of a higher rate is {chance}"
    signal = "none: the price is inside the interval"
    if result["signal"]:
        signal = f"{result['signal'].upper()}: the price is outside the interval"
    fees = f"after a fee of {options.fee:g}" if options.fee else "before fees"
    sizing = f"Kelly on {result['side'].upper()} is {result['kelly']:.2%} {fees}"
    sizing += f", and the haircut keeps {result['haircut']:.0%}"
    stake = _format_stake(result, options)
    return [("edge", edge), ("signal", signal), ("sizing", sizing), ("stake", stake)]


def _format_stake(result: dict[str, Any], options: DecisionOptions) -> str:
    if not result["tradeable"]:
        return "0: not tradeable"
    if not result["signal"]:
        return "0: no signal"
    if not result["stake"]:
        return "0"
    is_capped = result["stake"] == options.event_cap
    limit = "the event cap" if is_capped else f"a Kelly fraction of {options.kelly_fraction:g}"
    return f"{result['stake']:.2%} of bankroll on {result['side'].upper()}, at {limit}"


def _format_counts(counts: dict[str, Any]) -> str:
    return f"{round(counts['wins'], 2):,} of {round(counts['n'], 2):,}"


def _escape_unprintable(text: str) -> str:
    """Escape control characters, so that a file's values cannot inject terminal sequences."""
    return text if text.isprintable() else repr(text)[1:-1]
