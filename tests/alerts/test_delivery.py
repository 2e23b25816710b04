import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from streams.alerts.destinations import create_destinations
from streams.alerts.intervals import Intervals
from streams.alerts.service import AlertService
from streams.config.alerts import AlertSettings
from streams.config.connections import RedisSettings
from streams.local.redis import LocalRedis
from streams.redis import connect
from tests.alerts.doc_examples import read_example
from tests.processes import wait_until
from tests.transport.topics import make_signal, make_withdrawal, produce_records

SECRET = "hunter2-hunter2-hunter2"
SHORT_INTERVALS = Intervals(
    lease_retry=0.05, initial_backoff=0.05, max_backoff=0.2, health_check=0.05
)
HEALTHY_STATUS = {
    "producers": [],
    "newest_trade": None,
    "workers": [{}],
    "kafka_error": None,
    "calibration_decayed": False,
}


@pytest.fixture
def run_service(config, apprise_server, webhook_server):
    """A context manager that runs the service in a thread, with both receivers as destinations."""

    @contextmanager
    def run(status=HEALTHY_STATUS, redis=config.redis, **overrides):
        addresses = {
            "urls": f"json://{apprise_server.address}",
            "webhook": f"http://{webhook_server.address}",
        }
        alerts = AlertSettings(
            **addresses, webhook_secret=SECRET, **{"max_messages": 99} | overrides
        )
        settings = config.model_copy(update={"alerts": alerts, "redis": redis})
        service = AlertService(
            settings, create_destinations(settings), lambda: status, SHORT_INTERVALS
        )
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(service.run)
            try:
                yield
            finally:
                service.stop()
                future.result()

    return run


def format_signal_title(signal_id):
    return f"Signal: YES on kalshi:M-{signal_id}"


def format_withdrawal_title(signal_id):
    return f"Withdrawn: YES on kalshi:M-{signal_id}"


def wait_for_title(title, *receivers):
    wait_until(lambda: all(title in receiver.get_titles() for receiver in receivers))


def shorten_leases(config):
    """Check that the abandoned leases will expire, and make them do so sooner."""
    redis = connect(config.redis)
    for key in redis.keys(f"probbot:{config.namespace}:alerts:*:lease"):
        remaining_ms = redis.pttl(key)
        assert remaining_ms != -1, "the lease has no timeout"
        assert remaining_ms <= 6000
        redis.pexpire(key, 100)


def test_each_alert_is_delivered_once_across_a_restart(
    run_service, config, apprise_server, webhook_server
):
    records = [
        make_signal("old", age=3600),
        b"invalid",
        make_signal("a", stake=0.2),
        make_signal("b"),
    ]
    produce_records(config, "signals", *records)
    with run_service():
        wait_for_title(format_signal_title("b"), apprise_server, webhook_server)
    produce_records(
        config,
        "signals",
        *records,
        make_signal("over", stake=0.2),
        make_withdrawal("b"),
        make_signal("c"),
    )
    with run_service():
        wait_for_title(format_signal_title("c"), apprise_server, webhook_server)
    expected = [
        format_signal_title("a"),
        format_signal_title("b"),
        format_withdrawal_title("b"),
        format_signal_title("c"),
    ]
    assert apprise_server.get_titles() == webhook_server.get_titles() == expected


def test_failed_deliveries_are_retried_unless_withdrawn(
    run_service, config, apprise_server, webhook_server
):
    apprise_server.status = webhook_server.status = 503
    produce_records(config, "signals", make_signal("a"), make_signal("cancelled"))
    with run_service():
        wait_until(lambda: len(webhook_server.attempts) > 1 and apprise_server.attempts)
    with run_service():
        produce_records(config, "signals", make_withdrawal("cancelled"), make_signal("b"))
        # After one more failure each sender reads the topic again, and so sees the withdrawal.
        apprise_count, webhook_count = len(apprise_server.attempts), len(webhook_server.attempts)
        wait_until(lambda: len(apprise_server.attempts) > apprise_count)
        wait_until(lambda: len(webhook_server.attempts) > webhook_count)
        apprise_server.status = webhook_server.status = 200
        wait_for_title(format_signal_title("b"), apprise_server, webhook_server)
    expected = [format_signal_title("a"), format_signal_title("b")]
    assert apprise_server.get_titles() == webhook_server.get_titles() == expected
    assert len({headers["Idempotency-Key"] for headers, _ in webhook_server.attempts}) == 2


def test_blocked_destination_does_not_delay_others(
    run_service, config, apprise_server, webhook_server
):
    webhook_server.respond_event.clear()
    with run_service():
        produce_records(config, "signals", make_signal("a"))
        wait_until(lambda: webhook_server.attempts)
        produce_records(config, "signals", make_signal("b"))
        wait_for_title(format_signal_title("b"), apprise_server)
        assert not webhook_server.accepted
        webhook_server.respond_event.set()
        wait_for_title(format_signal_title("b"), webhook_server)


def test_rejected_message_does_not_block_the_next(run_service, config, webhook_server):
    webhook_server.status = 422
    with run_service():
        produce_records(config, "signals", make_signal("a"))
        wait_until(lambda: webhook_server.attempts)
        webhook_server.status = 200
        produce_records(config, "signals", make_withdrawal("a"), make_signal("b"))
        wait_for_title(format_signal_title("b"), webhook_server)
    assert webhook_server.get_titles() == [format_signal_title("b")]


def test_burst_is_a_digest_for_apprise_and_complete_for_the_webhook(
    run_service, config, apprise_server, webhook_server
):
    burst = [make_signal(f"s{index}", stake=1e-5) for index in range(200)]
    stale = [make_signal(f"old{index}", age=9000) for index in range(5000)]
    produce_records(
        config, "signals", make_signal("cancelled"), *burst, *stale, make_withdrawal("cancelled")
    )
    with run_service(max_messages=5):
        wait_for_title(format_signal_title("s199"), webhook_server)
        wait_until(lambda: apprise_server.accepted)
    assert apprise_server.get_titles() == ["Digest: 200 new, 0 withdrawn"]
    delivered_ids = [alert["signal"]["id"] for alert in webhook_server.accepted]
    assert delivered_ids == [record["id"] for record in burst]


def test_standby_takes_over_when_the_lease_is_released(
    run_service, config, apprise_server, webhook_server
):
    with ExitStack() as primary:
        primary.enter_context(run_service())
        produce_records(config, "signals", make_signal("a"))
        wait_for_title(format_signal_title("a"), apprise_server, webhook_server)
        with run_service():
            produce_records(config, "signals", make_signal("b"))
            wait_for_title(format_signal_title("b"), apprise_server, webhook_server)
            primary.close()
            produce_records(config, "signals", make_withdrawal("a"))
            wait_for_title(format_withdrawal_title("a"), apprise_server, webhook_server)
    expected = [format_signal_title("a"), format_signal_title("b"), format_withdrawal_title("a")]
    assert apprise_server.get_titles() == webhook_server.get_titles() == expected


def test_no_alert_is_lost_or_repeated_when_redis_is_down_or_emptied(
    run_service, config, webhook_server, tmp_path
):
    with LocalRedis(tmp_path) as server:
        redis = RedisSettings(url=server.url)
        with run_service(redis=redis):
            produce_records(config, "signals", make_signal("a"))
            wait_for_title(format_signal_title("a"), webhook_server)
            server.kill()
            produce_records(config, "signals", make_signal("b"))
            wait_for_title(format_signal_title("b"), webhook_server)
            server.start()
            connect(redis).flushall()
            produce_records(config, "signals", make_signal("c"))
            wait_for_title(format_signal_title("c"), webhook_server)
        with run_service(redis=redis):
            produce_records(config, "signals", make_signal("d"))
            wait_for_title(format_signal_title("d"), webhook_server)
    assert webhook_server.get_titles() == list(map(format_signal_title, "abcd"))


def test_health_alert_is_delivered_once_across_a_restart(
    run_service, config, apprise_server, webhook_server
):
    for signal_id in "ab":
        with run_service(status=HEALTHY_STATUS | {"calibration_decayed": True}):
            wait_for_title("probbot needs attention", apprise_server, webhook_server)
            produce_records(config, "signals", make_signal(signal_id))
            wait_for_title(format_signal_title(signal_id), apprise_server, webhook_server)
    with run_service():
        wait_for_title("probbot: resolved", apprise_server, webhook_server)
    health_alerts = [alert for alert in webhook_server.accepted if alert["type"] == "health"]
    assert [alert["ok"] for alert in health_alerts] == [False, True]


def test_command_resumes_after_sigkill_and_logs_no_secret(
    cli, config, apprise_server, webhook_server, tmp_path
):
    env = {
        "PROBBOT_ALERTS__URLS": f"json://me:{SECRET}@{apprise_server.address}/{SECRET}",
        "PROBBOT_ALERTS__WEBHOOK": f"http://{webhook_server.address}/{SECRET}",
        "PROBBOT_ALERTS__WEBHOOK_SECRET": SECRET,
    }
    apprise_server.status = 500
    with (tmp_path / "log").open("w") as log:
        first_process = cli.start("alerts", env=env, stderr=log)
        produce_records(config, "signals", make_signal("a"))
        wait_for_title(format_signal_title("a"), webhook_server)
        webhook_server.status = 500
        produce_records(config, "signals", make_signal("b"))
        wait_until(lambda: len(webhook_server.attempts) > 1 and apprise_server.attempts)
        first_process.kill()
        first_process.wait()
        shorten_leases(config)
        apprise_server.status = webhook_server.status = 200
        second_process = cli.start("alerts", env=env, stderr=log)
        wait_for_title(format_signal_title("b"), apprise_server, webhook_server)
        second_process.terminate()
        assert second_process.wait(30) == 0
    expected = [format_signal_title("a"), format_signal_title("b")]
    assert apprise_server.get_titles() == webhook_server.get_titles() == expected
    log_text = (tmp_path / "log").read_text()
    assert "alerts.urls[0] (JSON) failed" in log_text
    assert SECRET not in log_text


@pytest.mark.parametrize("substring", ["in signals(", "in signals_async("])
def test_documented_subscribers_receive_signals(cli, config, substring):
    produce_records(config, "signals", make_signal("a"))
    command = [sys.executable, "-u", "-c", read_example(substring)]
    options = {"env": cli.variables, "cwd": cli.directory, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        line = process.stdout.readline()
        process.kill()
    assert "M-a yes 0.24" in line


def test_command_alerts_when_no_worker_is_running(cli, apprise_server):
    env = {
        "PROBBOT_ALERTS__URLS": f"json://{apprise_server.address}",
        "PROBBOT_ALERTS__SILENT_AFTER": 0.2,
    }
    cli.start("alerts", env=env)
    assert "No worker is running" in wait_until(lambda: apprise_server.accepted)[0]["message"]
