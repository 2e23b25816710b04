import logging

import pytest
from pydantic import ValidationError

from probbot.errors import InvalidInput
from streams.alerts.destinations import AppriseDestination, DeliveryError, WebhookDestination
from streams.alerts.messages import build_digest_message, build_signal_message
from streams.config.alerts import AlertSettings
from streams.signal import Signal
from tests.alerts.doc_examples import run_example
from tests.transport.topics import make_signal

SECRET = "hunter2-hunter2-hunter2"
MARKUP_TEXT = "@everyone <!channel> <b>x</b> [win](https://x.test) **b** __u__ `c` ||s|| ~~d~~\n# h"


def test_alert_figures_are_converted_to_the_signal_side():
    figures = {"side": "no", "price": 0.4, "limit": 0.62, "stake": 0.0125, "contracts": 1200}
    labels = {"title": "Rain in NYC?", "url": "https://x.test/m/rain_1", "market": "RAIN_1"}
    message = build_signal_message(
        Signal(**make_signal("a", ts="2026-03-01T14:00:00+02:00", **figures, **labels))
    )
    assert message.title == "Signal: NO on kalshi:RAIN_1"
    assert message.body.splitlines() == [
        "“Rain in NYC?”",
        "NO priced at 60¢",
        "Chance of NO 69.0% (65.0% to 73.0%)",
        "Limit 62¢",
        "Expected +3¢ a contract after fees",
        "Stake 1.25% of bankroll (1,200 contracts)",
        "As of 2026-03-01 12:00:00 UTC",
        "https://x.test/m/rain_1",
    ]


@pytest.mark.parametrize("body_format", ["text", "markdown", "html"])
@pytest.mark.parametrize("url", ["javascript:alert(1)", "https://x.test/@everyone [a](b)"])
def test_untrusted_text_has_no_markup_in_any_format(apprise_server, body_format, url):
    untrusted = Signal(
        **make_signal("a", title=MARKUP_TEXT, market=MARKUP_TEXT, venue=MARKUP_TEXT[:20], url=url)
    )
    for message in build_signal_message(untrusted), build_digest_message([untrusted], 0):
        AppriseDestination(f"json://{apprise_server.address}/?format={body_format}", "url").send(
            message
        )
    for alert in apprise_server.accepted:
        text = (alert["title"] + alert["message"]).replace("<br/>", "")
        assert "everyone" in text
        for markup in ["@", "<", "[", "*", "__", "`", "|", "~", "\n#", "://", "javascript"]:
            assert markup not in text


def test_documented_signature_check_accepts_only_unaltered_requests(webhook_server):
    WebhookDestination(f"http://{webhook_server.address}", SECRET, "live").send(
        build_signal_message(Signal(**make_signal("a", title="é@")))
    )
    ((headers, body),) = webhook_server.attempts
    verify = run_example("def verify")["verify"]
    assert verify(SECRET, headers, body)
    assert not verify(SECRET + "x", headers, body)
    assert not verify(SECRET, headers, body.replace(b"0.24", b"0.94"))
    headers.replace_header("Probbot-Timestamp", str(int(headers["Probbot-Timestamp"]) + 1))
    assert not verify(SECRET, headers, body)
    assert webhook_server.accepted[0]["id"] == headers["Idempotency-Key"]
    assert webhook_server.accepted[0]["signal"]["title"] == "é@"


def test_webhook_redirect_is_not_followed(webhook_server):
    webhook_server.status = 307
    with pytest.raises(DeliveryError, match="307"):
        WebhookDestination(f"http://{webhook_server.address}", SECRET, "live").send(
            build_signal_message(Signal(**make_signal("a")))
        )
    assert len(webhook_server.attempts) == 1


def test_apprise_urls_are_not_logged(apprise_server, caplog):
    caplog.set_level(logging.INFO)
    apprise_server.status = 500
    with pytest.raises(InvalidInput) as invalid_url_error:
        AppriseDestination(f"nonsense://{SECRET}", "url")
    with pytest.raises(DeliveryError) as delivery_error:
        AppriseDestination(f"json://{apprise_server.address}/{SECRET}", "url").send(
            build_signal_message(Signal(**make_signal("a")))
        )
    assert SECRET not in f"{caplog.text}{invalid_url_error.value}{delivery_error.value}"


@pytest.mark.parametrize(
    "values",
    [
        {"webhook": "http://127.0.0.1/hunter2"},
        {"webhook": "http://127.0.0.1/", "webhook_secret": "hunter2"},
        {"webhook": "127.0.0.1/hunter2", "webhook_secret": SECRET},
        {"max_total_stake": 25},
    ],
)
def test_invalid_settings_are_rejected_without_showing_secrets(values):
    with pytest.raises(ValidationError) as error:
        AlertSettings(**values)
    assert "hunter2" not in str(error.value)


def test_sending_a_test_alert_needs_no_servers_and_names_the_failed_destination(
    bare_cli, apprise_server, webhook_server
):
    apprise_server.status = 500
    env = {
        "PROBBOT_ALERTS__URLS": f"json://me:{SECRET}@{apprise_server.address}/{SECRET}",
        "PROBBOT_ALERTS__WEBHOOK": f"http://{webhook_server.address}/{SECRET}",
        "PROBBOT_ALERTS__WEBHOOK_SECRET": SECRET,
    }
    result = bare_cli.invoke("alerts", "--test", env=env)
    assert result.returncode == 1
    assert "alerts.urls[0]" in result.stderr.splitlines()[-1]
    assert SECRET not in result.stdout + result.stderr
    (alert,) = webhook_server.accepted
    assert alert["type"] == "test"
    assert "signal" not in alert


def test_alerts_are_printed_without_a_destination(bare_cli):
    assert "not a real signal" in bare_cli.invoke("alerts", "--test").stdout
