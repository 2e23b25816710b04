import numpy as np
import pyarrow as pa
import pytest

from probbot.engine.batch import Batch
from probbot.features.hierarchy import Features, compute_features
from probbot.model.labels import format_feature_value
from probbot.runtime.rows import define_row_type
from probbot.schema.shard_tables import EVENT_MEMORY, MARKET_MEMORY
from probbot.settings.model import ModelSettings
from tests.model.markets import START, make_trades, to_timestamps


def compute_labels(feature, table, slots=1, **settings):
    """Return each trade's formatted value of `feature`. All `slots` are markets of one event."""
    settings = ModelSettings(features=(feature,), **settings)
    features = Features(settings)
    batch = Batch.from_table(table, features)
    batch.trades["market"] = slots
    markets = np.zeros(
        3, define_row_type(("event", "i4"), ("first_trade_at", "i8"), *MARKET_MEMORY)
    )
    markets["event"][1:], markets["first_trade_at"][1:] = 1, START
    events = np.zeros(2, define_row_type(*EVENT_MEMORY))
    compute_features(batch.trades, batch.codes, markets, events, features.layout)
    labels = features.collect_labels(batch.table, np.arange(len(table)))
    codes = batch.trades["band"] + 1 if feature == "price" else batch.codes[:, 0]
    return [format_feature_value(settings, feature, code, labels) for code in codes.tolist()]


def make_custom_trades(values):
    return make_trades([0] * len(values), 0.5, features=pa.StructArray.from_arrays([values], ["x"]))


def test_a_price_on_a_cut_is_in_the_upper_band():
    labels = compute_labels(
        "price", make_trades(0, [0.01, 0.25, 0.99]), cuts={"price": [0.25, 0.5]}
    )
    assert labels == ["0-0.25", "0.25-0.5", "0.5-1"]


def test_all_of_63_cuts_are_used():
    cuts = {"price": [n / 64 for n in range(1, 64)]}
    assert (
        len(set(compute_labels("price", make_trades(0, (np.arange(64) + 0.5) / 64), cuts=cuts)))
        == 64
    )


def test_a_move_is_relative_to_earlier_trades_of_the_same_market():
    labels = compute_labels("move", make_trades(0, [0.5, 0.1, 0.5, 0.9]), [1, 2, 1, 1])
    assert labels == ["(none)", "(none)", "-0.15..0.15", ">=1.3"]


def test_a_stale_trade_does_not_update_the_price_history():
    labels = compute_labels("move", make_trades(0, [0.5, 0.9, 0.1, 0.5]), [1, 0, 0, 1])
    assert labels == ["(none)"] * 3 + ["-0.15..0.15"]


def test_siblings_are_summed_at_their_last_prices():
    labels = compute_labels(
        "siblings", make_trades(0, [0.5, 0.6, 0.4, 0.9]), [1, 1, 2, 1], cuts={"siblings": [1.2]}
    )
    assert labels == ["(none)", "(none)", "<1.2", ">=1.2"]


def test_times_and_sizes_are_binned():
    table = make_trades([0, 2], 0.5, closes_at=to_timestamps([0.5, 1]), size=[50.0, None])
    assert compute_labels("time_to_close", table) == ["6h..1d", "<1h"]
    assert compute_labels("age", table) == ["<1h", "1d..7d"]
    assert compute_labels("size", table) == ["10..100", "(none)"]


@pytest.mark.parametrize("feature", ["taker", "category", "venue", "time_to_close", "x"])
def test_an_absent_column_gives_the_missing_category(feature):
    assert compute_labels(feature, make_trades([0], 0.5)) == ["(none)"]


@pytest.mark.parametrize(
    ("representations", "expected"),
    [([1, 1.0, "1", "1.0"], "1"), ([True, "true", "True"], "true"), ([10**16, 1e16], str(10**16))],
)
def test_a_category_does_not_depend_on_the_column_type(representations, expected):
    for value in representations:
        assert compute_labels("x", make_custom_trades(pa.array([value, None]))) == [
            expected,
            "(none)",
        ]


@pytest.mark.parametrize("values", [[1, 3, None], [1.0, 3.0, np.nan], ["true", "3e0", "n/a"]])
def test_a_bin_does_not_depend_on_the_column_type(values):
    assert compute_labels("x", make_custom_trades(pa.array(values)), cuts={"x": [2]}) == [
        "<2",
        ">=2",
        "(none)",
    ]
