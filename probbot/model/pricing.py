"""Each trade's probability and credible interval, from the trend and the trade's buckets."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.features.hierarchy import ROOT_KEY, Codes
from probbot.model.buckets import ROOT_SLOT, get_feature_code, has_min_trials
from probbot.model.curves import (
    CURVE,
    Floats,
    TrendPosterior,
    build_curve,
    evaluate_basis_with_logit,
    evaluate_curve,
)
from probbot.model.pooling import (
    BUCKET_POSTERIOR,
    PoolingParameters,
    initialize_posterior,
    update_dispersion,
    update_posterior,
)
from probbot.model.vocabulary import find_group
from probbot.runtime.hashing import mix_keys
from probbot.runtime.intrinsics import prefetch
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, find_slot
from probbot.schema.rows import MAX_FEATURES

_CURVE_SLOTS, _MAX_PROBES, _BANDS_PER_SLOT = 1 << 13, 4, 32
_ADJUSTMENT_SLOTS = _CURVE_SLOTS * _BANDS_PER_SLOT
_CHUNK_SIZE = 256
_MIN_PROBABILITY = 1e-9
_MAX_HALF_WIDTH = 20.0
"""In log-odds."""

_CACHED_CURVE = define_row_type(("version", "i8"), *CURVE.descr)
_ADJUSTMENT = define_row_type(
    ("key", "i8"),
    ("version", "i8"),
    ("bucket", "i8"),
    ("n", "f8"),
    ("odds_ratio", "f8"),
    ("trend_share", "f8"),
    ("variance", "f8"),
)
"""What the buckets of one context and price band add to the trend; see BUCKET_POSTERIOR."""


class PricingCache(NamedTuple):
    """Fixed-size caches of curves by context, and of adjustments by context and price band."""

    contexts: NDArray[np.int64]
    """The context key of each row of `curves`; 0 if the slot is free."""
    curves: Rows
    adjustments: Rows
    # Scratch space, since kernels cannot allocate:
    posterior: Rows
    groups: NDArray[np.int16]
    columns: Floats


def create_cache() -> PricingCache:
    return PricingCache(
        np.zeros(_CURVE_SLOTS, np.int64),
        np.zeros(_CURVE_SLOTS, _CACHED_CURVE),
        np.zeros(_ADJUSTMENT_SLOTS, _ADJUSTMENT),
        np.zeros(1, BUCKET_POSTERIOR),
        np.zeros(MAX_FEATURES, np.int16),
        np.zeros((5, _CHUNK_SIZE)),
    )


class ModelSnapshot(NamedTuple):
    """The model's parameters. Tables are passed separately: in a tuple they slow every call."""

    trend: TrendPosterior
    pooling: PoolingParameters
    price_index: int
    critical_value: float
    """The interval's half-width, in standard deviations."""
    trend_version: int
    """Changes at each refit, which invalidates the cached curves."""
    version: int
    """Changes at each update, which invalidates the cached adjustments."""


Pricing = tuple[Slots, Slots, ModelSnapshot, PricingCache]
"""The first four arguments of `price_trades`."""


@compile_kernel
def price_trades(
    buckets: Slots,
    values: Slots,
    snapshot: ModelSnapshot,
    cache: PricingCache,
    trades: Rows,
    codes: Codes,
) -> None:
    """Set `prob`, `low`, `high`, `n` and `bucket` in `trades`.

    Each step is a separate short loop, so that the processor can pipeline consecutive trades.
    """
    columns = cache.columns
    prices, logits, offsets = columns[0], columns[1], columns[2]
    odds_ratios, variances = columns[3], columns[4]
    for start in range(0, len(trades), _CHUNK_SIZE):
        chunk = trades[start : start + _CHUNK_SIZE]
        for row in range(len(chunk)):
            prefetch(cache.adjustments, _get_adjustment_index(chunk[row].context, chunk[row].band))
            prices[row] = chunk[row].price
            logits[row] = math.log(prices[row] / (1 - prices[row]))
        for row in range(len(chunk)):
            trade, price = chunk[row], prices[row]
            slot = _find_curve_slot(cache.contexts, trade.context)
            curve, key = cache.curves[slot], trade.context + trade.band
            adjustment = cache.adjustments[_get_adjustment_index(slot, trade.band)]
            if cache.contexts[slot] != trade.context or curve.version != snapshot.trend_version:
                for i in range(codes.shape[1]):
                    cache.groups[i] = find_group(values, i, codes[start + row, i])
                build_curve(snapshot.trend, cache.groups, curve)
                cache.contexts[slot], curve.version = trade.context, snapshot.trend_version
            if adjustment.key != key or adjustment.version != snapshot.version:
                _compute_adjustment(
                    buckets,
                    snapshot,
                    codes[start + row],
                    trade.band,
                    cache.posterior[0],
                    adjustment,
                )
                adjustment.key, adjustment.version = key, snapshot.version
            basis = evaluate_basis_with_logit(price, logits[row])
            offsets[row], trend_variance = evaluate_curve(curve, basis)
            # The log-odds variance of a rounding error that is uniform over one tick.
            tick_variance = (trade.tick / max(price * (1 - price), trade.tick)) ** 2 * (1 / 12)
            variances[row] = (
                adjustment.trend_share * trend_variance + adjustment.variance + tick_variance
            )
            odds_ratios[row] = adjustment.odds_ratio
            trade.n, trade.bucket = adjustment.n, adjustment.bucket
        margins = variances  # reused for the half-widths: in log-odds, then as odds ratios
        for row in range(len(chunk)):
            margins[row] = min(snapshot.critical_value * math.sqrt(variances[row]), _MAX_HALF_WIDTH)
        for row in range(len(chunk)):
            odds_ratios[row] *= math.exp(offsets[row])
            margins[row] = math.exp(margins[row])
        for row in range(len(chunk)):
            _set_interval(chunk[row], odds_ratios[row], margins[row])


@compile_inline
def _set_interval(trade: Row, odds_ratio: float, margin: float) -> None:
    """Set `prob` to the price's odds × `odds_ratio`, and the bounds to that ÷ and × `margin`."""
    price = trade.price
    yes, no = price * odds_ratio, 1 - price
    trade.prob = min(max(yes / (yes + no), _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    low = min(yes / (yes + no * margin), trade.prob)
    high = max(yes * margin / (yes * margin + no), trade.prob)
    # The lowest and highest ticks are censored: they represent every probability beyond them.
    is_lowest, is_highest = price < 1.5 * trade.tick, price > 1 - 1.5 * trade.tick
    trade.low = 0.0 if is_lowest & (low <= price) else min(low, price if is_highest else 1.0)
    trade.high = 1.0 if is_highest & (high >= price) else max(high, price if is_lowest else 0.0)


@compile_inline
def _find_curve_slot(contexts: NDArray[np.int64], context: int) -> int:
    """Probe linearly for `context` or a free slot; failing that, return its home slot to evict."""
    for probe in range(_MAX_PROBES):
        slot = (context + probe) & (_CURVE_SLOTS - 1)
        if contexts[slot] == context or contexts[slot] == 0:
            return slot
    return context & (_CURVE_SLOTS - 1)


@compile_inline
def _get_adjustment_index(curve_slot: int, band: int) -> int:
    """Return the cache index for `curve_slot` and `band`. A context key selects its home slot."""
    return (curve_slot * _BANDS_PER_SLOT + band) & (_ADJUSTMENT_SLOTS - 1)


@compile_inline
def _compute_adjustment(
    buckets: Slots,
    snapshot: ModelSnapshot,
    codes: Codes,
    band: int,
    posterior: Row,
    adjustment: Row,
) -> None:
    """Descend to the finest bucket with `min_trials`, and copy its posterior to `adjustment`."""
    slot, key, pooling = ROOT_SLOT, ROOT_KEY, snapshot.pooling
    initialize_posterior(posterior, pooling)
    for feature_index in range(len(codes)):
        key = mix_keys(key, get_feature_code(codes, band, feature_index, snapshot.price_index))
        child_slot = find_slot(buckets, key)
        if not has_min_trials(buckets.rows[child_slot].n * pooling.decay_scale, pooling.min_trials):
            # The finer buckets are unobserved, so each of their levels adds its prior variance.
            for level in range(feature_index + 1, len(codes) + 1):
                posterior.variance += pooling.level_variance[level]
            break
        slot = child_slot
        if pooling.level_variance[feature_index + 1] or buckets.rows[slot].is_outlier:
            update_posterior(posterior, buckets.rows[slot], pooling)
        else:
            update_dispersion(posterior, buckets.rows[slot], pooling)
    adjustment.bucket = buckets.rows[slot].key
    adjustment.n = buckets.rows[slot].n * pooling.decay_scale
    adjustment.odds_ratio, adjustment.trend_share = posterior.odds_ratio, posterior.trend_share
    adjustment.variance = posterior.variance
