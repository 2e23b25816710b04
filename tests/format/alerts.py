"""Running `probbot alerts --json`, for the capture and for the test.

Standard output is the destination because a delivery log's key is a hash of the destination's
address, and a loopback receiver's address would change with its port.
"""

import json
from datetime import UTC, datetime

from tests.processes import wait_until

SIGNAL_TIME = datetime(2025, 3, 1, tzinfo=UTC)


def build_variables():
    """Return settings under which a signal at `SIGNAL_TIME` has not expired."""
    max_age = f"{(datetime.now(UTC) - SIGNAL_TIME).days + 2}d"
    return {
        "PROBBOT_ALERTS__MAX_AGE": max_age,
        "PROBBOT_ALERTS__FORGET_AFTER": max_age,
        "PROBBOT_ALERTS__MAX_TOTAL_STAKE": "0.25",
    }


def read_alerts(path):
    """Return the type and the subject (signal id or health check) of each alert in `path`."""
    alerts = map(json.loads, path.read_text().split("\n")[:-1])
    return [
        {"type": alert["type"], "subject": alert.get("check") or alert["signal"]["id"]}
        for alert in alerts
    ]


def wait_for_alert(process, path, subject):
    def has_alert():
        assert process.poll() is None, f"alerts exited with {process.returncode}"
        return any(alert["subject"] == subject for alert in read_alerts(path))

    wait_until(has_alert)
