"""Pricing trades with the engine, and scoring the probabilities."""

import numpy as np
import pyarrow as pa

from probbot.engine.loop import run_engine
from probbot.runtime.rows import Rows, concatenate_rows
from probbot.schema.rows import TRADE
from probbot.settings.engine import Settings

_BATCH_COUNT = 20


def price_trades(
    trades: pa.Table, resolutions: pa.Table, settings: Settings
) -> tuple[Rows, list[bool]]:
    """Return the priced trades, and the state of the decay alarm after each of 20 batches."""
    batch_size = len(trades) // _BATCH_COUNT + 1
    batches = (trades.slice(start, batch_size) for start in range(0, len(trades), batch_size))
    priced, alarms = [], []
    for output in run_engine(settings, batches, [resolutions]):
        priced.append(output.priced)
        alarms.append(output.engine.model.scores.decayed)
    return concatenate_rows(priced, TRADE), alarms


def compute_log_loss(prob: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return log losses in thousandths of a nat. `truth` is an outcome or its probability."""
    prob = np.clip(prob, 1e-9, 1 - 1e-9)
    return -1000 * (truth * np.log(prob) + (1 - truth) * np.log1p(-prob))
