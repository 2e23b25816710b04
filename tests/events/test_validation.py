from datetime import UTC, datetime

import pyarrow as pa
import pytest

from probbot.events.validation import check_events

VALID_TRADE = {"market": "a", "ts": "2024-03-01T12:00:00Z", "price": 0.5}
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


def check_trade(**overrides):
    return check_events(
        "trades", pa.Table.from_pylist([VALID_TRADE | overrides]), latest=1_800 * 10**12
    )


@pytest.mark.parametrize(
    "ts",
    [
        "2024-03-01T13:00:00+01:00",
        "2024-03-01T07:00:00-05:00",
        "2024-03-01 12:00",
        "2024-03-01T12:00:00.000000000Z",
        1709294400,
        1709294400.0,
        "1709294400000",
        1709294400000000,
        datetime(2024, 3, 1, 12),
    ],
)
def test_every_timestamp_format_parses_to_the_same_instant(ts):
    assert check_trade(ts=ts).events["ts"].to_pylist() == [NOON]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("price", value) for value in (0, 1, 22, -0.1, float("nan"), float("inf"), "x", True)),
        *(("ts", value) for value in (0, "1970-01-02", "2099-01-01", "soon", 1e30, None)),
        *(("market", value) for value in ("", None, 1.5, "x" * 3000)),
        ("taker", "buy"),
        ("bid", 1),
        ("ask", 55),
        ("size", -1),
        ("tick", 0),
        ("closes_at", "June"),
        ("features", "fast"),
        ("features", {"a": [1]}),
    ],
)
def test_the_rejection_reason_starts_with_the_field_name(field, value):
    result = check_trade(**{field: value})
    assert len(result.events) == 0
    assert result.rejected[0][1].startswith(f"{field} ")


def test_a_crossed_quote_is_rejected():
    assert check_trade(bid=0.6, ask=0.4).rejected == [(0, "bid is above the ask: got 0.6")]


def test_an_invalid_row_does_not_affect_other_rows():
    rows = [
        VALID_TRADE | {"ts": "2024-02-30T00:00:00Z"} if index == 300 else VALID_TRADE
        for index in range(1000)
    ]
    result = check_events("trades", pa.Table.from_pylist(rows))
    assert [row for row, _ in result.rejected] == [300]
    assert result.events["ts"].to_pylist() == [NOON] * 999
