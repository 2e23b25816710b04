import numpy as np
import pandas as pd
import pytest

from probbot import Beta, Buckets, InvalidInput, bucket_keys, decay_factor, pool


def test_counts_match_pandas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "league": pd.Categorical(rng.choice(["a", "b", "c"], 900)),
            "round": rng.integers(5, size=900),
            "odds": rng.uniform(1, 4, 900),
            "weight": decay_factor(rng.uniform(0, 400, 900), 180),
        }
    )
    won = rng.random(900) < 0.4
    features = {name: frame[name] for name in ("league", "round", "odds")}
    path = Buckets(features, won, {"odds": [2, 3]}, frame.weight).path(features)
    keys = [frame.league, frame["round"], frame.odds // 1]
    for depth in (1, 2, 3):
        for actual, values in (
            (path[depth].wins, frame.weight * won),
            (path[depth].trials, frame.weight),
        ):
            np.testing.assert_allclose(
                actual, values.groupby(keys[:depth], observed=True).transform("sum")
            )


def test_unseen_bucket_is_empty_and_falls_back_to_its_parent():
    buckets = Buckets({"league": list("aabb"), "side": list("xyxx")}, [1, 1, 0, 1])
    query = {"side": list("yxzx"), "league": list("bzba")}
    assert buckets.path(query)[-1].trials.tolist() == [0, 0, 0, 1]
    evidence = buckets.fallback(query, min_trials=1)
    assert evidence.bucket.tolist() == ["league=b", "all", "league=b", "league=a/side=x"]


def test_missing_values_have_their_own_bucket():
    features = {"league": ["a", None], "odds": [np.nan, 2]}
    keys = bucket_keys(features, {"odds": [2]})
    assert keys.tolist() == ["league=a/odds=(missing)", "league=(missing)/odds=2+"]
    assert Buckets(features, [1, 0], {"odds": [2]}).path(features)[-1].wins.tolist() == [1, 0]


def test_no_features_or_no_rows_give_only_the_root_bucket():
    assert Buckets({}, [1, 0, 1]).fallback({}) == ("all", 2, 3)
    assert Buckets({}, [1, 0, 1]).pooled({}) == Beta(3, 2)
    assert Buckets({"league": []}, []).fallback({"league": "a"}) == ("all", 0, 0)


@pytest.mark.parametrize(("bucket_count", "strength"), [(200, 30), (5, 30), (3, 5)])
def test_pooled_posterior_has_nominal_coverage_and_lower_error_than_raw_rates(
    bucket_count, strength
):
    rng = np.random.default_rng(0)
    covered, errors = [], []
    for _ in range(600 // bucket_count):
        truth = rng.beta(0.4 * strength, 0.6 * strength, bucket_count)
        group = np.repeat(np.arange(bucket_count), rng.integers(3, 60, bucket_count))
        buckets = Buckets({"group": group}, rng.random(len(group)) < truth[group])
        posterior = buckets.pooled({"group": np.arange(bucket_count)})
        low, high = posterior.interval()
        covered.append((low < truth) & (truth < high))
        errors.append([posterior.mean - truth, np.divide(*buckets.get_counts()) - truth])
    pooled, raw = np.square(errors).mean(axis=(0, 2))
    assert 0.9 < np.mean(covered) < 0.99
    assert pooled < raw


def test_pooled_intervals_of_identical_buckets_all_cover_the_common_rate():
    wins = np.random.default_rng(0).binomial(30, 0.4, 2000)
    low, high = pool(wins, 30, Beta(1, 1).update(wins.sum(), 60_000)).interval()
    assert ((low < 0.4) & (high > 0.4)).all()


def test_unseen_bucket_has_its_parents_mean_and_a_larger_variance():
    features = {"league": ["a"] * 100 + ["b"] * 100, "side": list("xy") * 100}
    buckets = Buckets(features, [1] * 80 + [0] * 100 + [1] * 20)
    parents = buckets.pooled({"league": ["a", "b", "new"]})
    children = buckets.pooled({"league": ["a", "b", "new"], "side": "z"})
    np.testing.assert_allclose(children.mean, parents.mean)
    assert (children.sd > parents.sd).all()
    assert parents.mean == pytest.approx([0.8, 0.2, 0.5], abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Buckets({"a": [1, 2]}, [1]), "'a' has 2 rows"),
        (lambda: Buckets({"a": [1, "x"]}, [1, 0]), "one type"),
        (lambda: Buckets({"a": ["x"]}, [1], {"a": [1]}), "must hold numbers"),
        (lambda: Buckets({"a": [1]}, [1], {"a": [2, 1]}), "increasing"),
        (lambda: Buckets({"a": [1], "b": [1]}, [1]).path({"b": 1}), "first features"),
    ],
)
def test_invalid_input_error_names_the_argument(call, message):
    with pytest.raises(InvalidInput, match=message):
        call()
