"""Aggregation of the engine's outputs into a backtest's summary."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.engine.engine import Engine
from probbot.engine.loop import EngineOutput
from probbot.errors import InvalidInput
from probbot.report.assumptions import list_assumptions, list_warnings
from probbot.report.bankroll import simulate_bankroll
from probbot.report.ledger import Ledger
from probbot.report.months import group_by_month
from probbot.report.prices import PriceCounts
from probbot.report.profit import estimate_profit
from probbot.report.resolution_index import ResolutionIndex
from probbot.report.scoring import ScoreAccumulator
from probbot.report.slopes import fit_calibration_slopes
from probbot.report.summary import Bucket, Data, Holdout, NamedProfit, Outcome, Summary
from probbot.report.verdict import decide_verdict
from probbot.runtime.rows import Rows
from probbot.schema.rows import NEVER
from probbot.settings.engine import Settings

_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_MAX_CATEGORIES = 30
_MAX_BUCKETS = 300


class SummaryBuilder:
    """Builds a `Summary` from every output of one engine run, added in order."""

    def __init__(
        self, settings: Settings, resolutions: Iterable[pa.Table], holdout: datetime | None = None
    ) -> None:
        self._settings, self._money = settings, settings.money
        self._holdout_ts = NEVER if holdout is None else (holdout - _UNIX_EPOCH) // _MICROSECOND
        self._resolution_index = ResolutionIndex(resolutions)
        self._price_counts = PriceCounts(self._resolution_index)
        self._scores = ScoreAccumulator(self._holdout_ts)
        self._engine: Engine | None = None
        self._first_trade_ts, self._last_trade_ts = NEVER, 0
        self.ledger = Ledger(self._resolution_index)

    def add(self, output: EngineOutput) -> None:
        """Accumulate `output` without reading its engine, which may run in another thread."""
        self._engine = output.engine
        self.ledger.add(output)
        self._scores.add(output.trials)
        if len(output.priced):
            self._price_counts.add(output.trades, output.priced)
            self._first_trade_ts = min(self._first_trade_ts, int(output.priced["ts"][0]))
            self._last_trade_ts = max(self._last_trade_ts, int(output.priced["ts"][-1]))

    def build_summary(self) -> Summary:
        """Return the summary, with `seconds` empty. The engine must have finished."""
        if self._engine is None or self._first_trade_ts == NEVER:
            raise InvalidInput("there are no valid trades to backtest")
        fills, settled_fills = self.ledger.collect_fills(), self.ledger.collect_settled_fills()
        resolution_count = self._resolution_index.resolution_count
        end_ts = max(self._last_trade_ts, self._resolution_index.latest_ts)
        warnings = list_warnings(self._price_counts, resolution_count, settled_fills, self._money)
        holdout = None
        if self._holdout_ts != NEVER:
            holdout = Holdout(
                date=_format_timestamp(self._holdout_ts),
                before=self._build_outcome(fills, settled_fills, in_holdout=False),
                after=self._build_outcome(fills, settled_fills, in_holdout=True),
            )
            if not self._first_trade_ts < self._holdout_ts <= self._last_trade_ts:
                warnings.append("The holdout date is outside the trades, so one part is empty.")
        posteriors = self._engine.model.evidence.get_posteriors()
        return Summary(
            **self._build_outcome(fills, settled_fills, in_holdout=None),
            data=Data(
                trades=self._price_counts.trade_count,
                resolutions=resolution_count,
                start=_format_timestamp(self._first_trade_ts),
                end=_format_timestamp(end_ts),
                settled_events=self._scores.count_settled_events(),
                counts=self._engine.get_counts(),
            ),
            warnings=warnings,
            holdout=holdout,
            by_month=self._estimate_profit_by_month(settled_fills),
            by_category=self._estimate_profit_by_category(settled_fills),
            bankroll=simulate_bankroll(settled_fills, self._first_trade_ts, end_ts, self._money),
            scores_by_month=self._scores.compute_monthly_scores(),
            reliability=self._scores.compute_reliability(),
            win_rates=self._price_counts.compute_win_rates(),
            slopes=fit_calibration_slopes(self._price_counts),
            buckets=_select_largest_buckets(posteriors),
            bucket_count=len(posteriors),
            assumptions=list_assumptions(self._money),
            settings=self._settings.dump_engine_settings(),
            seconds={},
        )

    def _build_outcome(
        self, fills: pa.Table, settled_fills: Rows, in_holdout: bool | None
    ) -> Outcome:
        """Evaluate the holdout period (True), the period before it (False), or both (None)."""
        signals = self.ledger.collect_opened_signals()
        is_selected = np.ones(len(settled_fills), bool)
        if in_holdout is not None:
            period_filter = (pc.field("ts") >= _to_datetime(self._holdout_ts)) == in_holdout
            signals, fills = signals.filter(period_filter), fills.filter(period_filter)
            is_selected = (settled_fills["ts"] >= self._holdout_ts) == in_holdout
        is_tradeable = is_selected & (settled_fills["stake"] > 0)
        all_profit = estimate_profit(settled_fills, is_selected, self._money)
        tradeable_profit = estimate_profit(settled_fills, is_tradeable, self._money)
        tested_event_count = self._scores.count_tested_events(in_holdout)
        verdict = decide_verdict(
            all_profit, tradeable_profit, len(signals), tested_event_count, self._money
        )
        lacks_close = settled_fills["closes_at"] <= settled_fills["ts"]
        if verdict["answer"] == "edge" and lacks_close[is_selected].any():
            verdict["reason"] += (
                " Some had no scheduled close ahead, so early results may be the cause."
            )
        return Outcome(
            verdict=verdict,
            signals=len(signals),
            tradeable_signals=pc.sum(signals["tradeable"], min_count=0).as_py(),
            fills=len(fills),
            all=all_profit,
            tradeable=tradeable_profit,
            scores=self._scores.compute_score(in_holdout),
        )

    def _estimate_profit_by_month(self, fills: Rows) -> list[NamedProfit]:
        months, month_index = group_by_month(fills["effective_at"])
        return [
            NamedProfit(name=month, **estimate_profit(fills, month_index == index, self._money))
            for index, month in enumerate(months)
        ]

    def _estimate_profit_by_category(self, fills: Rows) -> list[NamedProfit]:
        keys, category_index = np.unique_inverse(fills["category"])
        contracts = np.bincount(category_index, fills["contracts"])
        return [
            NamedProfit(
                name=self.ledger.category_names.get(int(keys[index]), ""),
                **estimate_profit(fills, category_index == index, self._money),
            )
            for index in np.argsort(-contracts, kind="stable")[:_MAX_CATEGORIES]
        ]


def _select_largest_buckets(posteriors: pa.Table) -> list[Bucket]:
    order = pc.sort_indices(posteriors, [("n", "descending"), ("bucket", "ascending")])
    rows: list[Bucket]
    rows = posteriors.select(list(Bucket.__annotations__)).take(order[:_MAX_BUCKETS]).to_pylist()
    return rows


def _to_datetime(microseconds: int) -> datetime:
    return _UNIX_EPOCH + microseconds * _MICROSECOND


def _format_timestamp(microseconds: int) -> str:
    return _to_datetime(microseconds).isoformat().replace("+00:00", "Z")
