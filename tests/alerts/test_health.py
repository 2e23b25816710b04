from datetime import UTC, datetime

import pytest

from streams.alerts.health import HealthMonitor, get_next_health_delivery
from streams.config.alerts import AlertSettings

START_TIME = 1_800_000_000


def make_status(now, silent_for=1, ended=False, **overrides):
    return {
        "producers": [{"name": "kalshi", "silent_for": silent_for, "ended": ended}],
        "newest_trade": datetime.fromtimestamp(now, UTC).isoformat(),
        "workers": [{}],
        "kafka_error": None,
        "calibration_decayed": False,
    } | overrides


def deliver_alerts(monitor, records, status, now):
    """Run the checks on `status`, write the deliveries to `records`, and return their texts."""
    results, texts = monitor.run_checks(status, now), []
    while delivery := get_next_health_delivery(results, records, now):
        records.update(delivery.records)
        texts.append(delivery.message.body)
    return texts


@pytest.mark.parametrize(
    ("failure", "expected_text"),
    [
        ({"silent_for": 400}, "kalshi has been silent for 6.7 min"),
        ({"workers": [], "silent_for": 400}, "No worker"),
        ({"newest_trade": "2020-01-01T00:00:00Z"}, "No trade"),
        ({"newest_trade": None}, "No trade has arrived for 2 h"),
        ({"calibration_decayed": True}, "Calibration has decayed"),
        ({"kafka_error": "cannot reach"}, "Kafka"),
        (None, "Redis"),
    ],
)
def test_failure_and_recovery_are_each_reported_once_across_a_restart(failure, expected_text):
    monitor, records, now = HealthMonitor(AlertSettings(), START_TIME), {}, START_TIME + 7200
    assert deliver_alerts(monitor, records, make_status(START_TIME), START_TIME) == []
    status = failure and make_status(now, **failure)
    (text,) = deliver_alerts(monitor, records, status, now)
    assert expected_text in text
    assert deliver_alerts(monitor, records, status, now) == []
    restarted = HealthMonitor(AlertSettings(), now)
    assert deliver_alerts(restarted, records, status, now) == []
    assert len(deliver_alerts(restarted, records, make_status(now), now)) == 1
    assert deliver_alerts(restarted, records, make_status(now), now) == []


def test_short_outage_and_ended_feed_cause_no_alert():
    monitor, now = HealthMonitor(AlertSettings(), START_TIME), START_TIME + 60
    for status in (
        None,
        make_status(now, workers=[]),
        make_status(now, 200),
        make_status(now, 9000, ended=True),
    ):
        assert deliver_alerts(monitor, {}, status, now) == []
