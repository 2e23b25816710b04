"""The warnings and assumptions that accompany a backtest's verdict."""

from probbot.report.prices import PriceCounts
from probbot.runtime.rows import Rows
from probbot.schema.rows import TAKE
from probbot.settings.money import FeeSchedule, MoneySettings


def list_warnings(
    counts: PriceCounts, resolution_count: int, settled_fills: Rows, money: MoneySettings
) -> list[str]:
    """Return a message for each deficiency of the input that may bias the verdict."""
    warnings = []
    if counts.without_close_count:
        fraction = _format_fraction(counts.without_close_count, counts.trade_count)
        warnings.append(
            f"{fraction} of the trades have no scheduled close (closes_at) ahead. "
            "Markets that settle early lean to YES, and without it that can pass for an edge."
        )
    if counts.trade_count and not counts.compute_win_rates():
        hint = ": check that market and venue names agree in the two files"
        warnings.append(
            f"No trade is in a market that ended YES or NO{hint if resolution_count else ''}."
        )
    if counts.price_only_count:
        fraction = _format_fraction(counts.price_only_count, counts.trade_count)
        warnings.append(
            f"{fraction} of the trades have no quote and no taker side, so their fills "
            f"rest on an assumed half-spread of {100 * money.half_spread:g}¢."
        )
    taker_fees = settled_fills["fee"][settled_fills["role"] == TAKE]
    if zero_fee_count := int((taker_fees == 0).sum()):
        fraction = _format_fraction(zero_fee_count, len(taker_fees))
        warnings.append(
            f"{fraction} of the takers' fills paid no fee. If the venue charges "
            "one, give the trades a fee_rate, or set money.fees."
        )
    return warnings


def list_assumptions(money: MoneySettings) -> list[str]:
    """Return the backtest's methodology as sentences, with the values in `money`."""
    fees = "; ".join(
        f"{_format_fee_formula(schedule)} ({venue})" for venue, schedule in money.fees.items()
    )
    return [
        "Each price is judged only by results that were known before it.",
        f"Every signal places a paper order for {money.order_size:g} contracts. It fills at most "
        f"once, from {money.latency:g} seconds to {money.order_expiry / 3600:g} hours later while "
        "the signal stands, and for no more than the size shown. It does not move the market.",
        "A taker fills at a later quote, or a later print on the same side, within the limit. "
        "A maker fills only when a later print trades through the limit.",
        f"A taker's fee per contract at the price p, unless the trade gives a rate: {fees}.",
        "A result counts from its market's scheduled close, even if it came early. Fills that "
        "were void or not yet due when the data ended are left out of the profit.",
        "Intervals of profit allow for fills that share an event, a settlement day or a cluster. "
        "They do not allow for having tried many settings: use a holdout for that.",
        f"Stakes are {money.kelly:g} of Kelly, at most {100 * money.event_cap:g}% an event, "
        f"{100 * money.cluster_cap:g}% a cluster and {100 * money.total_cap:g}% in all. The "
        "bankroll does not restake its winnings, and values open bets at cost.",
        "Capacity is what the paper orders filled, so their size limits it.",
        "Win rates count every trade in a market that ended YES or NO. Slopes leave out trades "
        "after a result or with a close still to come, and their intervals are clustered by event.",
    ]


def _format_fee_formula(schedule: FeeSchedule) -> str:
    power = "" if schedule.exponent == 1 else f"^{schedule.exponent:g}"
    terms = {
        f"{schedule.rate:g} × (p × (1 − p)){power}": schedule.rate,
        f"{schedule.of_price:g} × p": schedule.of_price,
        f"${schedule.flat:g}": schedule.flat,
    }
    return " + ".join(text for text, amount in terms.items() if amount) or "none"


def _format_fraction(count: int, total: int) -> str:
    return "All" if count == total else f"{count:,} ({count / total:.0%})"
