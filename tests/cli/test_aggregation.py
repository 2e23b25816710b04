import numpy as np
import pyarrow as pa
import pytest

from probbot import Buckets, InvalidInput, decay_factor
from streams.cli.estimating.aggregation import aggregate_outcomes

DAY = 86_400
CUTS = {"weight": [2, 3]}


def generate_outcomes(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "league": pa.array(
                rng.choice(list("abcde"), row_count), mask=rng.random(row_count) < 0.1
            ),
            "weight": pa.array(
                rng.integers(100, 400, row_count) / 100, mask=rng.random(row_count) < 0.1
            ),
            "ts": pa.array(
                rng.integers(0, 100 * DAY * 10**6, row_count), pa.timestamp("us", "UTC")
            ),
            "won": rng.random(row_count) < 0.4,
        }
    )


@pytest.mark.parametrize("batch_size", [7, 500, 3000])
@pytest.mark.parametrize("half_life", [None, 10 * DAY])
@pytest.mark.parametrize("cuts", [{}, CUTS])
def test_batches_of_any_size_give_the_buckets_of_the_whole_table(batch_size, half_life, cuts):
    table, names = generate_outcomes(3000), ["league", "weight"]
    seconds = table["ts"].cast(pa.int64()).to_numpy() / 1e6
    weights = decay_factor(seconds.max() - seconds, half_life)
    expected = Buckets({name: table[name] for name in names}, table["won"], cuts, weights)

    batches = (table[start : start + batch_size] for start in range(0, len(table), batch_size))
    counts = aggregate_outcomes(batches, names, cuts, half_life)
    actual = Buckets(counts.features, counts.won, cuts, counts.weights)

    for depth in range(3):
        np.testing.assert_allclose(actual.get_counts(depth), expected.get_counts(depth), rtol=1e-12)
    where = {"league": "c", "weight": 2}
    assert actual.pooled(where).mean == pytest.approx(expected.pooled(where).mean)


def test_memory_does_not_grow_with_the_row_count():
    allocated_bytes = []

    def generate_batches():
        for seed in range(30):
            allocated_bytes.append(pa.total_allocated_bytes())
            batch = generate_outcomes(100_000, seed)
            yield batch.append_column("market", pa.arange(0, len(batch)).cast(pa.string()))

    counts = aggregate_outcomes(generate_batches(), ["league", "weight"], CUTS, DAY)
    assert len(counts.won) == 6 * 4 * 2
    assert max(allocated_bytes[20:]) < 1.1 * max(allocated_bytes[:13])
    assert counts.notes[0].startswith("of the first 1,000,000, 1,000,000 rows share 100,000")


def test_a_feature_may_be_null_or_absent_in_some_batches():
    columns = [{"a": [None]}, {}, {"a": ["x"]}, {"a": [None]}]
    counts = aggregate_outcomes(
        (pa.table(features | {"won": [True]}) for features in columns), ["a"], {}, None
    )
    assert counts.features["a"].to_pylist() == [None, "x"]
    assert counts.weights.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("values", "message"),
    [([], "no outcomes"), ([[1]], "is not a feature"), ([True, "x"], "must agree")],
)
def test_empty_nested_or_mixed_type_input_is_rejected(values, message):
    with pytest.raises(InvalidInput, match=message):
        aggregate_outcomes(
            (pa.table({"a": [value], "won": [True]}) for value in values), ["a"], {}, None
        )
