"""A worker's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streams.worker.assignment import PartitionAssignment
from streams.worker.progress import compute_watermarks

_SCORE_METRICS = {
    "brier": "probbot_brier",
    "log_loss": "probbot_log_loss",
    "price_brier": "probbot_price_brier",
    "price_log_loss": "probbot_price_log_loss",
    "decayed": "probbot_calibration_decayed",
}


def collect_metrics(assignment: PartitionAssignment, wall_time: float) -> Iterator[Metric]:
    processed = CounterMetricFamily(
        "probbot_processed", "Trades, signals and other counts.", labels=["partition", "what"]
    )
    dead_letters = CounterMetricFamily(
        "probbot_dead_letters", "Invalid input.", labels=["partition", "kind"]
    )
    markets = GaugeMetricFamily("probbot_markets", "Markets in memory.", labels=["partition"])
    lag = GaugeMetricFamily("probbot_lag_records", "Records to process.", labels=["partition"])
    for partition, buffer in assignment.buffers.items():
        progress = buffer.progress
        lag.add_metric([partition], max(0, buffer.idleness.log_end - progress.offset))
        for kind, count in progress.dead_letters.items():
            dead_letters.add_metric([partition, kind], count)
        for counter, count in progress.counts.items():
            if counter == "markets":
                markets.add_metric([partition], count)
            else:
                processed.add_metric([partition, counter], count)
    yield from (processed, dead_letters, markets, lag)
    watermarks = compute_watermarks(assignment.progress)
    if watermark := min(watermarks.trades, watermarks.results):
        age = wall_time - watermark / 1e6
        yield GaugeMetricFamily("probbot_watermark_age_seconds", "Now minus the watermark.", age)
    if assignment.coordinator.is_leader:
        scores = assignment.engine.model.scores.get_summary()
        for score, metric in _SCORE_METRICS.items():
            if scores[score] is not None:
                yield GaugeMetricFamily(metric, "A running score.", scores[score])
