"""Column matching and cell parsing: each input gives the expected value or a specific error."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probbot.errors import InvalidInput
from tests.history.sample_files import NOON, read_columns, write_file

CANONICAL_CSV = """market,ts,price,size,taker,title
007,2024-01-02T10:00:00Z,0.125,1234,yes,"Rain, or not; é"
b,2024-01-15T15:30:00Z,0.5,2500.5,no,Snow
"""
CSV_VARIANTS = {
    "byte-order mark": "\ufeff" + CANONICAL_CSV,
    "Windows line endings": CANONICAL_CSV.replace("\n", "\r\n"),
    "old Mac line endings": CANONICAL_CSV.replace("\n", "\r"),
    "title": "My trades, January\nsep=,\n,,,,,\n" + CANONICAL_CSV,
    "empty rows": CANONICAL_CSV.replace("\nb", "\n\n  \n,,,,,\nb") + "\n\n",
    "combining accent": CANONICAL_CSV.replace("é", "e\u0301"),
    "no-break space": CANONICAL_CSV.replace("or not", "or\u00a0not"),
    "trailing delimiters": CANONICAL_CSV.replace("Snow", "Snow,,"),
    "spaces": """Market , TS , Price , Size , Taker , Title
007 , 2024-01-02 10:00:00+00:00, 0.125, 1234.0, YES, "Rain, or not; é"
b, 2024-01-15T21:00:00+0530, 5e-1, 2500.5, No, "Snow"
""",
    "decimal commas": """Ticker;Created Time;Price;Count;Taker Side;Title
007;02.01.2024 10:00;0,125;1.234;yes;"Rain, or not; é"
b;15.01.2024 15:30;0,5;2\u00a0500,5;no;Snow
""",
    "American": """ticker\tDate\tTime\tyesPrice (¢)\tqty\ttaker\ttitle
007\t1/2/24\t10:00 AM\t12.5\t1,234\tyes\tRain, or not; é
b\t1/15/24\t3:30:00 PM\t50\t2,500.5\tno\tSnow
""",
}


def read_with_column(tmp_path, name, values, is_price=False, **settings):
    """Read trades whose column `name` has `values`. With `is_price`, it replaces `price`."""
    defaults = {"market": "a", "ts": NOON} | ({} if is_price else {"price": "0.5"})
    rows = [defaults | {name: value} for value in values]
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return read_columns(
        write_file(tmp_path, "\n".join(";".join(line) for line in lines)), **settings
    )


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_reads_like_canonical_csv(tmp_path, variant):
    expected = read_columns(write_file(tmp_path, CANONICAL_CSV))
    assert (expected["market"], expected["size"]) == (["007", "b"], [1234, 2500.5])
    assert read_columns(write_file(tmp_path, CSV_VARIANTS[variant])) == expected


@pytest.mark.parametrize(
    ("name", "values", "unit", "expected"),
    [
        ("yes_price", ["1", "53"], None, [0.01, 0.53]),
        ("yes_price", ["1", "1"], None, [0.01, 0.01]),
        ("yes_price", ["0.01", "0.53"], None, [0.01, 0.53]),
        ("yes_price_dollars", ["0.0100"], "cents", [0.01]),
        ("price_cents", ["1", "0.5", "7"], None, [0.01, 0.005, 0.07]),
        ("Price (%)", ["0.5", "25"], None, [0.005, 0.25]),
        ("odds", ["4", "1.25"], None, [0.25, 0.8]),
        ("price", ["1", "57"], "cents", [0.01, 0.57]),
        ("price", ["4", "2"], "Odds", [0.25, 0.5]),
        ("price", ["7%", "53¢", "$0.25"], None, [0.07, 0.53, 0.25]),
        ("price", ["7%", "53"], "percent", [0.07, 0.53]),
    ],
)
def test_prices_are_converted_from_stated_unit(tmp_path, name, values, unit, expected):
    assert (
        read_with_column(tmp_path, name, values, is_price=True, price_unit=unit)["price"]
        == expected
    )


@pytest.mark.parametrize(
    ("name", "values", "unit", "message"),
    [
        ("price", ["1", "1", "53"], None, "line 4: 'price' has '53'.*--price-unit"),
        ("price", ["1", "1"], None, "not cents"),
        ("price", ["0.5"] * 100 + ["30"] * 20, None, "--price-unit"),
        ("price", ["0.25", "0.5"], "cents", "unlikely to be cents"),
        ("odds", ["150", "-110"], None, "only decimal odds"),
        ("odds", ["1.234"], None, "--decimal"),
        ("yes_price", ["53", "54", "0.55"], None, "line 4.*whole cents"),
    ],
)
def test_prices_that_contradict_their_unit_raise(tmp_path, name, values, unit, message):
    with pytest.raises(InvalidInput, match=message):
        read_with_column(tmp_path, name, values, is_price=True, price_unit=unit)


def test_quotes_default_to_unit_of_price(tmp_path):
    cents = read_columns(
        write_file(tmp_path, f"ticker,ts,yes_price,yes_bid,yes_ask\na,{NOON},1,0,1\n")
    )
    assert (cents["bid"], cents["ask"]) == ([0], [0.01])
    dollars = read_columns(
        write_file(tmp_path, f"ticker,ts,yes_price,yes_bid,yes_ask\na,{NOON},0.99,0.98,1\n")
    )
    assert (dollars["bid"], dollars["ask"]) == ([0.98], [1])


@pytest.mark.parametrize(("mark", "size"), [(".", 1.234), (",", 1234)])
def test_decimal_setting_resolves_ambiguous_number(tmp_path, mark, size):
    path = write_file(tmp_path, f"market;ts;yes_price;size\na;{NOON};5;1.234\n")
    assert read_columns(path, decimal=mark)["size"] == [size]


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-15 12:00",
        "2024-01-15T07:00:00.000000000-05:00",
        "2024-01-15 12:00:00+00",
        "2024/1/15 12:00:00 UTC",
        "15/01/2024 12:00",
        "1/15/2024 12:00 PM",
        "15-Jan-24 12:00",
        "Mon, 15 Jan 2024 13:00:00 +0100",
        "January 15th, 2024 at 12:00\u202fpm",
        "20240115T120000Z",
        "1705320000",
        "1705320000000",
        "1705320000000000",
        "1705320000.0",
    ],
)
def test_time_formats_parse_to_same_instant(tmp_path, text):
    noon = datetime(2024, 1, 15, 12, tzinfo=UTC)
    assert read_with_column(tmp_path, "ts", [text, NOON])["ts"] == [noon, noon]


@pytest.mark.parametrize(
    "text",
    ["2023-02-29", "2024-01-15 25:00", "2024-01-15 12:00 EST", "1.70532E+09", "45306.5", "12:00"],
)
def test_invalid_or_imprecise_time_is_a_bad_row(tmp_path, text):
    with pytest.raises(InvalidInput, match=r"line 3.*not a time"):
        read_with_column(tmp_path, "ts", [NOON, text])


def test_ambiguous_date_order_raises_unless_set_or_inferred(tmp_path):
    with pytest.raises(InvalidInput, match=r"line 2: 'ts' has '01/02/2024'.*--date-order"):
        read_with_column(tmp_path, "ts", ["01/02/2024"])
    with pytest.raises(InvalidInput, match="--date-order"):
        read_with_column(tmp_path, "ts", ["13/02/2024", "02/13/2024"])
    assert read_with_column(tmp_path, "ts", ["01/02/2024"], date_order="dmy")["ts"][0].month == 2
    assert read_with_column(tmp_path, "ts", ["01/02/2024"], date_order="mdy")["ts"][0].month == 1
    assert read_with_column(tmp_path, "ts", ["01/02/2024", "13/02/2024"])["ts"][0].month == 2


def test_naive_time_uses_time_zone_setting_or_utc_with_note(tmp_path):
    naive_times = ["2024-01-15 12:00", "2024-07-15 12:00", "2024-11-03 01:30"]
    notices = []
    assert read_with_column(tmp_path, "ts", naive_times, report=notices.append)["ts"][0].hour == 12
    assert "read as UTC" in notices.pop().text
    events = read_with_column(
        tmp_path, "ts", naive_times, report=notices.append, time_zone="America/New_York"
    )
    assert [time.hour for time in events["ts"]] == [17, 16]
    assert "ambiguous or nonexistent" in notices.pop().text


def test_date_only_resolution_is_read_as_end_of_day(tmp_path):
    events = read_columns(
        write_file(tmp_path, "ticker,date,outcome\na,2024-01-15,TRUE\n"), "resolutions"
    )
    assert (events["ts"], events["result"]) == ([datetime(2024, 1, 16, tzinfo=UTC)], ["yes"])


def test_look_ahead_time_columns_are_not_matched(tmp_path):
    notices = []
    assert "closes_at" not in read_with_column(
        tmp_path, "close_time", [NOON], report=notices.append
    )
    assert "leak" in notices[0].text
    listing = write_file(tmp_path, f"ticker,created_time,close_time,result\na,{NOON},{NOON},yes\n")
    with pytest.raises(InvalidInput, match="no ts column"):
        read_columns(listing, "resolutions")


def test_venue_is_converted_to_lower_case(tmp_path):
    assert read_with_column(tmp_path, "venue", ["Kalshi", "KALSHI"])["venue"] == ["kalshi"] * 2


def test_ids_keep_all_digits_and_rounded_ids_are_bad_rows(tmp_path):
    ids = ["007", "7", "9" * 78]
    assert read_with_column(tmp_path, "market", ids)["market"] == ids
    with pytest.raises(InvalidInput, match="lost digits"):
        read_with_column(tmp_path, "market", [*ids, "1.23457E+77"])


def test_parquet_column_types_are_converted(tmp_path):
    columns = {
        "market": [12.0, 1e77, 13.0],
        "ts": [20240115] * 3,
        "price": pa.array([0.07] * 3, pa.float32()),
        "category": pa.array(["x"] * 3).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    events = read_columns(tmp_path / "t.parquet", report=lambda _: None)
    assert (events["market"], events["price"]) == (["12", "13"], [0.07, 0.07])
    assert (events["ts"][0], events["category"][0]) == (datetime(2024, 1, 15, tzinfo=UTC), "x")


def test_column_mapping_overrides_aliases_and_invalid_mapping_raises(tmp_path):
    assert read_with_column(tmp_path, "Last", ["0.3"], columns={"price": "last"})["price"] == [0.3]
    with pytest.raises(InvalidInput, match="no column 'lats'"):
        read_with_column(tmp_path, "Last", ["0.3"], columns={"price": "lats"})
    with pytest.raises(InvalidInput, match="the name before = is one of"):
        read_with_column(tmp_path, "Last", ["0.3"], columns={"last": "price"})


@pytest.mark.parametrize(
    ("values", "expected"),
    [(["1.5", "", "n/a"], [1.5, None, None]), (["01", "1"], ["01", "1"]), (["a", "2"], ["a", "2"])],
)
def test_feature_type_is_inferred_as_numeric_or_text(tmp_path, values, expected):
    events = read_with_column(tmp_path, "Home Team", values, features=("home_team",))
    assert [features["home_team"] for features in events["features"]] == expected


def test_missing_feature_column_raises(tmp_path):
    with pytest.raises(InvalidInput, match="no column 'wind'"):
        read_columns(write_file(tmp_path, CANONICAL_CSV), features=("wind",))
