"""`probbot alerts` resumes from the delivery log that a release wrote."""

import json

from tests.format.alerts import build_variables, read_alerts, wait_for_alert
from tests.format.fixture_files import read_fixture, restore_keys


def test_resumed_alerts_equal_an_uninterrupted_run(namespace, cli, tmp_path):
    fixture, path = read_fixture(1, "alerts"), tmp_path / "alerts.jsonl"
    namespace.create_topics()
    namespace.write_records(fixture["records"])
    restore_keys(namespace.redis, namespace.name, fixture["keys"])
    with path.open("w") as output:
        process = cli.start("alerts", "--json", env=build_variables(), stdout=output)
    wait_for_alert(process, path, fixture["expected"][-1]["subject"])
    process.terminate()
    assert process.wait(60) == 0
    assert fixture["delivered"] + read_alerts(path) == fixture["expected"]


def test_fixture_has_delivered_withdrawn_skipped_and_pending_signals():
    fixture = read_fixture(1, "alerts")
    (delivery_log,) = fixture["keys"].values()
    entries = {name: json.loads(text) for name, text in delivery_log["value"].items()}
    assert {name: (entry["stands"], entry["stake"]) for name, entry in entries.items()} == {
        "health:workers": (True, 0),
        "signal:open": (True, 0.15),
        "signal:over-cap": (False, 0),
        "signal:withdrawn-early": (False, 0),
        "signal:withdrawn-later": (True, 0.05),
    }
    # "pending-over-cap" is absent only if the delivery log's stake of 0.15 counts towards the cap.
    assert fixture["expected"][len(fixture["delivered"]) :] == [
        {"type": "withdrawal", "subject": "end-withdrawn-later"},
        {"type": "signal", "subject": "pending"},
    ]
