"""The model's interface: learn from trials, price trades, and report the buckets' posteriors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.events.schema import TIME
from probbot.features.hierarchy import Codes, Features
from probbot.model.anchored import AnchoredModel
from probbot.model.buckets import (
    BUCKET,
    BUCKET_SUMS,
    MAX_BUCKETS,
    ROOT_SLOT,
    TrialBatch,
    count_trials,
    find_child,
    find_finest_buckets,
    has_min_trials,
    mark_all_dirty,
)
from probbot.model.decay import ForwardDecay
from probbot.model.labels import ROOT_NAME, format_feature_value
from probbot.model.pricing import Pricing, price_trades
from probbot.model.textbook import TextbookModel
from probbot.model.vocabulary import FeatureVocabulary
from probbot.runtime.hashing import Key
from probbot.runtime.jit import Row
from probbot.runtime.rows import Rows
from probbot.runtime.state import prefix_part_names
from probbot.runtime.table import Table
from probbot.schema.rows import DAY
from probbot.settings.model import ModelSettings
from probbot.stats.beta import Beta


class Evidence:
    """A Beta posterior for each bucket, as a deterministic function of the observed rounds."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._price_index = Features(settings).layout.price_index
        self._decay = ForwardDecay(None if settings.half_life == "none" else settings.half_life)
        self._buckets = Table(BUCKET)
        self._vocabulary = FeatureVocabulary(len(settings.features), self._price_index)
        self._textbook = TextbookModel(settings)
        self._anchored = None
        self.parts = prefix_part_names(values=self._vocabulary.parts)
        self.parts |= {"decay": self._decay.part, "buckets": self._buckets}
        if settings.anchor == "price":
            self._anchored = AnchoredModel(
                settings, self._price_index, self._decay, self._buckets, self._vocabulary
            )
            self.parts |= self._anchored.parts
        self._names_by_slot: dict[int, str] = {}
        self._name_segments: dict[tuple[int, int], str] = {}  # by level and code
        # By slot, whether a bucket changed since it was last reported. Slots past the end have.
        self._changed = np.zeros(0, np.bool_)
        self._update_event_count()

    def reset_derived_state(self) -> None:
        """Reset the state that is derived from `parts`. Call this after loading them."""
        self._names_by_slot.clear()
        self._name_segments.clear()
        self._changed = np.zeros(0, np.bool_)
        if self._anchored:
            self._anchored.invalidate_caches()
        self._update_event_count()

    def update(
        self, boundary: int, trials: Rows, contexts: Rows, labels: Mapping[Key, str]
    ) -> None:
        """Add the `trials` of the round at `boundary`, and refit if that is due.

        `trials` are grouped by event, `contexts` are sorted by key, and `labels` maps the codes of
        categorical values to their text.
        """
        is_new_day = boundary // DAY > self._decay.now // DAY
        if not len(trials) and not (is_new_day and len(self._buckets)):
            return
        if (factor := self._decay.advance_time(boundary, trials["effective_at"])) != 1:
            self._rescale_sums(factor)
        if len(trials):
            self._add_trials(trials, contexts, labels)
        refitted = self._anchored and self._anchored.finish_round(is_new_day)
        if refitted or (is_new_day and self._decay.half_life < math.inf):
            self._changed = np.zeros(0, np.bool_)
        self._update_event_count()

    def get_pricing(self) -> Pricing | None:
        """Return the model's arguments for `price_trades`, for a compiled caller.

        Return None for the textbook model, or while fewer than `min_trials` events have resolved.
        """
        return self._anchored.get_pricing() if self._anchored and self._is_ready else None

    def price_trades(self, trades: Rows, codes: Codes) -> None:
        """Set `prob`, `low`, `high`, `n` and `bucket` in `trades`, whose features are computed."""
        if arguments := self.get_pricing():
            price_trades(*arguments, trades, codes)
        elif self._anchored or not has_min_trials(self._event_count, 0):
            trades["prob"], trades["low"], trades["high"] = trades["price"], 0, 1
            trades["n"], trades["bucket"] = self._event_count, 0
        else:
            slots = np.empty(len(trades), np.int64)
            scale, min_trials = self._decay.scale, float(self._settings.min_trials)
            find_finest_buckets(
                self._buckets.slots, trades, codes, self._price_index, scale, min_trials, slots
            )
            self._textbook.price_trades(trades, self._buckets.rows, slots, scale)
            if not self._is_ready:
                trades["bucket"] = 0

    def get_bucket_names(self, bucket_keys: NDArray[np.int64]) -> list[str]:
        """Return the name of each of `bucket_keys`; "" for the key 0."""
        return [self._get_name(slot) for slot in self._buckets.find_all(bucket_keys).tolist()]

    def get_posteriors(self, changed_only: bool = False) -> pa.Table:
        """Return a row per bucket; with `changed_only`, those changed since the last such call."""
        slots = np.arange(ROOT_SLOT, len(self._buckets) + 1)
        if changed_only:
            changed = np.ones(len(slots) + 1, np.bool_)
            changed[: len(self._changed)] = self._changed
            slots = slots[changed[ROOT_SLOT:]]
            self._changed = np.zeros_like(changed)
        return self._build_table(slots)

    def explain_trade(self, trade: Row, codes: Codes) -> dict[str, Any]:
        """Return the feature values of `trade`, its buckets from the root down, and its trend."""
        features, labels = self._settings.features, self._vocabulary.labels.values
        path = [
            int(trade["band"]) + 1 if index == self._price_index else int(codes[index])
            for index in range(len(features))
        ]
        slots = [ROOT_SLOT] if len(self._buckets) else []
        for code in path if slots else ():
            if not (child_slot := find_child(self._buckets.slots, slots[-1], code)):
                break
            slots.append(child_slot)
        levels = self._build_table(np.array(slots, np.int64)).drop_columns("as_of").to_pylist()
        trend = self._anchored.explain_trend(float(trade["price"]), codes) if self._anchored else {}
        return {
            "features": {
                name: format_feature_value(self._settings, name, code, labels)
                for name, code in zip(features, path, strict=True)
            },
            "levels": levels,
            **trend,
        }

    def _rescale_sums(self, factor: float) -> None:
        for name in BUCKET_SUMS:
            self._buckets.rows[name] *= factor
        mark_all_dirty(self._buckets.slots)
        if self._anchored:
            self._anchored.rescale_sums(factor)

    def _add_trials(self, trials: Rows, contexts: Rows, labels: Mapping[Key, str]) -> None:
        anchored = self._anchored
        batch = TrialBatch(
            contexts=contexts,
            context_groups=self._vocabulary.add_contexts(contexts, labels),
            trials=trials,
            context_index=contexts["key"].searchsorted(trials["context"]),
            weight=self._decay.compute_weights(trials["effective_at"]) * trials["sign"],
            design_effect=anchored.design_effect.update(trials)
            if anchored
            else np.ones(len(trials)),
            bucket_slot=np.empty(len(trials), np.int64),
        )
        max_new = min(len(trials) * len(self._settings.features), MAX_BUCKETS - len(self._buckets))
        count_trials(
            self._buckets.reserve_capacity(max_new + 1), batch, self._price_index, self._changed
        )
        if anchored:
            anchored.update(batch)

    def _update_event_count(self) -> None:
        root_weight = float(self._buckets.slots.rows["n"][ROOT_SLOT])
        self._event_count = max(root_weight * self._decay.scale, 0.0)
        self._is_ready = has_min_trials(self._event_count, float(self._settings.min_trials))

    def _get_name(self, slot: int) -> str:
        if slot <= ROOT_SLOT:
            return ROOT_NAME if slot else ""
        if slot not in self._names_by_slot:
            code, parent, level = self._buckets.slots.rows[slot].item()[1:4]
            if (level, code) not in self._name_segments:
                feature, labels = self._settings.features[level - 1], self._vocabulary.labels.values
                value = format_feature_value(self._settings, feature, code, labels)
                self._name_segments[level, code] = f"{feature}={value}"
            segment = self._name_segments[level, code]
            name = segment if parent == ROOT_SLOT else f"{self._get_name(parent)},{segment}"
            self._names_by_slot[slot] = name
        return self._names_by_slot[slot]

    def _build_table(self, slots: NDArray[np.int64]) -> pa.Table:
        buckets, scale = self._buckets.rows[slots], self._decay.scale
        if self._anchored:
            parameters = self._anchored.describe_buckets(slots)
        else:
            parameters = self._textbook.describe_buckets(buckets, scale)
        n = np.maximum(buckets["n"], 0) * scale
        prob = low = high = n  # empty columns, if there are no slots
        if len(slots):
            posterior = Beta(parameters["alpha"], parameters["beta"])
            prob, (low, high) = posterior.mean, posterior.interval(self._settings.level)
        columns = {
            "n": n,
            "wins": np.clip(buckets["wins"] * scale, 0, n),
            "prob": prob,
            "low": low,
            "high": high,
            "price": buckets["price_sum"] * scale / np.where(n > 1e-9, n, np.nan),
            **parameters,
        }
        return pa.table(
            {
                "bucket": pa.array([self._get_name(slot) for slot in slots.tolist()], pa.string()),
                "level": buckets["level"].astype(np.int64),
                **{
                    name: pa.array(column, mask=~np.isfinite(column))
                    for name, column in columns.items()
                },
                "as_of": pa.array(np.full(len(slots), self._decay.now), TIME),
            }
        )
