"""Baseline recalibrations of the price, each refitted walk-forward 20 times on the scored rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingRegressor

from probbot.features.hierarchy import Features, compute_features
from probbot.runtime.rows import Rows, define_row_type
from probbot.schema.shard_tables import EVENT_MEMORY, MARKET_MEMORY
from probbot.settings.model import ModelSettings
from probbot.stats.recalibrate import walk_forward

_REFIT_COUNT = 20
_MIN_TRAINING_ROWS = 1000
_MAX_TRAINING_ROWS = 150_000


class History(NamedTuple):
    """Trades with results, in time order."""

    price: np.ndarray
    won: np.ndarray
    made_at: np.ndarray
    known_at: np.ndarray
    """The later of the resolution and the scheduled close; early results are a biased sample."""
    codes: np.ndarray


def compute_feature_codes(
    table: pa.Table, priced: Rows, market: np.ndarray, event: np.ndarray
) -> np.ndarray:
    """Return each trade's default features as the model computed them, as codes from 0."""
    trades, features = priced.copy(), Features(ModelSettings())
    trades["market"] = market + 1
    markets = np.zeros(
        market.max() + 2, define_row_type(("event", "i4"), ("first_trade_at", "i8"), *MARKET_MEMORY)
    )
    markets["event"][market + 1] = np.unique_inverse(event).inverse_indices + 1
    codes = features.encode_custom_features(table, trades)
    events = np.zeros(len(markets), define_row_type(*EVENT_MEMORY))
    compute_features(trades, codes, markets, events, features.layout)
    return np.column_stack([np.unique_inverse(column).inverse_indices for column in codes.T])


def predict_recalibrated(fit: Callable[..., Any], history: History) -> np.ndarray:
    """Return probabilities from a separate `fit` for each class of `time_to_close`."""
    classes = history.codes[:, ModelSettings().features.index("time_to_close")]
    prob = history.price.copy()
    for class_code in np.unique(classes):
        rows = classes == class_code
        columns = (column[rows] for column in history[:4])
        prob[rows] = walk_forward(fit, *columns, refits=_REFIT_COUNT, min_rows=_MIN_TRAINING_ROWS)
    return prob


def predict_boosted(history: History) -> np.ndarray:
    """Return probabilities from predict_boosted trees on the price and the model's features.

    The trees learn a log-odds offset to the price. scikit-learn's classifier takes no initial
    offset, so a regressor fits one Newton step from the price instead.
    """
    price, prob = history.price, history.price.copy()
    inputs, weight = np.column_stack([price, history.codes]), price * (1 - price)
    newton_step = (history.won - price) / weight
    for rows in np.array_split(np.arange(len(price)), _REFIT_COUNT):
        training_rows = np.flatnonzero(history.known_at < history.made_at[rows[0]])
        if len(training_rows) >= _MIN_TRAINING_ROWS:
            training_rows = training_rows[:: len(training_rows) // _MAX_TRAINING_ROWS + 1]
            trees = HistGradientBoostingRegressor(
                learning_rate=0.05,
                max_iter=60,
                max_depth=3,
                min_samples_leaf=200,
                l2_regularization=100,
                early_stopping=False,
            ).fit(inputs[training_rows], newton_step[training_rows], weight[training_rows])
            prob[rows] = expit(logit(price[rows]) + trees.predict(inputs[rows]))
    return prob
