"""Sums over the trials of one event, which are adjacent in a round."""

from probbot.model.curves import evaluate_basis
from probbot.runtime.jit import compile_inline
from probbot.runtime.rows import Rows
from probbot.schema.rows import YES


@compile_inline
def find_event_end(trials: Rows, start: int) -> int:
    """Return the exclusive end of the run of trials with the event and sign of `trials[start]`."""
    first, end = trials[start], start + 1
    while end < len(trials) and trials[end].event == first.event and trials[end].sign == first.sign:
        end += 1
    return end


@compile_inline
def sum_residuals(trials: Rows, start: int, end: int) -> tuple[float, float]:
    """Return the sums of `outcome − prob` over `trials[start:end]`, times the level and slope."""
    level = slope = 0.0
    for row in range(start, end):
        residual = (trials[row].result == YES) - trials[row].prob
        level += residual
        slope += residual * evaluate_basis(trials[row].prob)[1]
    return level, slope
