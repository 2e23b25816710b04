"""Capture of an alert destination's delivery log."""

import json

from tests.format.alerts import SIGNAL_TIME, build_variables, read_alerts, wait_for_alert
from tests.format.fixture_files import dump_keys


def capture_alerts(release):
    # Each stage is sent once the alert for the last record of the stage before it has appeared.
    stages = [
        [
            _build_record("withdrawn-early", 0.01),
            _build_record("open", 0.15),
            _build_record("over-cap", 0.2),
            _build_record("withdrawn-later", 0.05),
        ],
        [_build_record("withdrawn-early", 0.01, is_withdrawal=True)],
        [
            _build_record("open", 0.15),
            _build_record("withdrawn-later", 0.05, is_withdrawal=True),
            _build_record("over-cap", 0.2, is_withdrawal=True),
            _build_record("pending-over-cap", 0.12),
            _build_record("pending", 0.08),
        ],
    ]
    namespace, delivered = _run_alerts(release, stages[:-1])
    namespace.write_records({"signals:0": stages[-1]})
    return {
        "keys": dump_keys(namespace.redis, namespace.name),
        "records": namespace.read_records("signals"),
        "delivered": delivered,
        "expected": _run_alerts(release, stages)[1],
    }


def _run_alerts(release, stages):
    namespace = release.create_namespace()
    namespace.create_topics()
    path = release.directory / f"{namespace.name}.jsonl"
    variables = namespace.variables | build_variables() | {"PROBBOT_ALERTS__SILENT_AFTER": "1"}
    with path.open("w") as output:
        process = release.start("alerts", "--json", env=variables, stdout=output)
    wait_for_alert(process, path, "workers")
    for records in stages:
        namespace.write_records({"signals:0": records})
        wait_for_alert(process, path, json.loads(records[-1][1])["id"])
    process.terminate()
    process.wait()
    return namespace, read_alerts(path)


def _build_record(name, stake, is_withdrawal=False):
    signal = {
        "id": name,
        "ts": SIGNAL_TIME.isoformat(),
        "status": "open",
        "venue": "kalshi",
        "market": f"M-{name}",
        "side": "yes",
        "price": 0.22,
        "prob": 0.31,
        "low": 0.27,
        "high": 0.35,
        "edge": 0.09,
        "role": "take",
        "limit": 0.24,
        "expected": 0.03,
        "stake": stake,
        "tradeable": True,
    }
    if is_withdrawal:
        signal |= {"id": f"end-{name}", "status": "withdrawn", "withdraws": name}
    return [None, json.dumps(signal).encode()]
