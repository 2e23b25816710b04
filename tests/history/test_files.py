"""File formats, source expansion, sorting and bad-row handling."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probbot.errors import InvalidInput
from probbot.history.files import read_events, read_outcomes
from probbot.history.files.sorting import sort_by_time
from probbot.history.formats import delimited, json_lines
from probbot.history.settings import FileSettings
from tests.history.sample_files import NOON, read_columns, write_file

VALID_CSV = f"market,ts,price\na,{NOON},0.25\nb,{NOON},0.5\n"
LONG_ID = "7" * 78


def make_unsorted_trades(row_count, seed=0):
    """Return unsorted trades with many equal times. Each `market` is the row index."""
    seconds = 1_700_000_000 + np.random.default_rng(seed).integers(0, row_count // 5, row_count)
    times = pa.array(seconds * 10**6, pa.timestamp("us", "UTC"))
    return pa.table({"market": np.arange(row_count), "ts": times, "price": np.full(row_count, 0.5)})


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("t.csv.gz", gzip.compress),
        ("t.CSV.BZ2", bz2.compress),
        ("t.csv.xz", lzma.compress),
        ("t.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("t.csv.lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
    ],
)
def test_compressed_file_is_read_and_truncated_one_raises(tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(VALID_CSV.encode()))
    assert read_columns(tmp_path / name)["price"] == [0.25, 0.5]
    (tmp_path / name).write_bytes(compress(VALID_CSV.encode())[:-9])
    with pytest.raises(InvalidInput, match=f"{name}: cannot be read"):
        read_columns(tmp_path / name)


def test_zip_with_one_member_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", VALID_CSV)
    assert read_columns(tmp_path / "t.zip")["market"] == ["a", "b"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_parquet_with_gz_suffix_is_read_compressed_or_not(tmp_path, compress):
    pq.write_table(make_unsorted_trades(10), tmp_path / "t")
    (tmp_path / "t.parquet.gz").write_bytes(compress((tmp_path / "t").read_bytes()))
    assert len(read_columns(tmp_path / "t.parquet.gz")["row"]) == 10


def test_directory_of_mixed_formats_is_read_in_natural_order(tmp_path):
    write_file(tmp_path, f'{{"market":"c","ts":"{NOON}","price":0.1,"size":3}}', "part10.jsonl")
    write_file(tmp_path, VALID_CSV, "part2.csv")
    for ignored_name in ("README.md", "._part2.csv", "resolutions.csv"):
        write_file(tmp_path, "nothing to read", ignored_name)
    for source in (tmp_path, f"{tmp_path}/part*"):
        columns = read_columns(source)
        assert columns["market"] == ["a", "b", "c"]
        assert (columns["row"], columns["size"]) == ([0, 1, 2], [None, None, 3])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.xlsx", b"PK", "save the sheet as CSV"),
        ("t.parquet", b"PAR1 cut short", "cannot be read"),
        ("t.csv", VALID_CSV.encode("utf-16"), "--encoding"),
        ("t.jsonl", b"{broken", "line 1: is not a JSON object"),
        ("t.json", b'{\n"trades": []\n}', "probbot import kalshi"),
        ("t.json", b"[{}", "not valid JSON"),
        ("t.csv", b"market,ts,cost\n", "no price column.*--column price=NAME.*'cost'"),
        ("t.csv", b"market,ts,price,Price\n", "2 columns called"),
    ],
)
def test_unreadable_file_raises_with_path_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInput, match=f"{name}.*{message}"):
        read_columns(tmp_path / name)


def test_missing_source_raises_with_its_name(tmp_path):
    with pytest.raises(InvalidInput, match=r"none\*: no such file"):
        read_columns(tmp_path / "none*")


def test_encoding_setting_is_used(tmp_path):
    (tmp_path / "t.csv").write_bytes(VALID_CSV.replace("\na,", "\né,").encode("cp1252"))
    assert read_columns(tmp_path / "t.csv", encoding="cp1252")["market"] == ["é", "b"]


def test_header_only_file_yields_no_events(tmp_path):
    assert not list(read_events("resolutions", write_file(tmp_path, "market,ts,result")))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_parquet_is_stably_sorted_by_time(tmp_path, is_sorted):
    table = make_unsorted_trades(300_000)
    table = table.sort_by("ts") if is_sorted else table
    pq.write_table(table[:1000], tmp_path / "1.parquet")
    pq.write_table(table[:0], tmp_path / "2.parquet")
    pq.write_table(table[1000:], tmp_path / "3.parquet")
    batches = list(read_events("trades", tmp_path))
    assert 2 <= len(batches) <= 3
    expected = np.argsort(table["ts"].to_numpy(), kind="stable")
    assert np.array_equal(pa.concat_tables(batches)["row"].to_numpy(), expected)


def test_individually_sorted_files_are_merged(tmp_path):
    for seed in range(2):
        pq.write_table(make_unsorted_trades(100, seed).sort_by("ts"), tmp_path / f"{seed}.parquet")
    times = read_columns(tmp_path)["ts"]
    assert times == sorted(times)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_external_sort_equals_in_memory_sort(tmp_path, monkeypatch, is_sorted):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table = make_unsorted_trades(5000)
    table = (table.sort_by("ts") if is_sorted else table).append_column("row", pa.arange(0, 5000))
    parts = [table[start : start + 500] for start in range(0, 5000, 500)]
    parts[1] = parts[1].append_column("features.x", pa.nulls(500))
    parts[7] = parts[7].append_column("features.x", pa.repeat("late", 500))
    on_disk = sort_by_time(parts, max_buffered_bytes=20_000)
    first = next(on_disk)
    assert list(tmp_path.rglob("*.parquet"))
    assert pa.concat_tables([first, *on_disk]) == pa.concat_tables(sort_by_time(parts))
    assert not list(tmp_path.iterdir())


def test_only_selected_and_required_columns_are_read(tmp_path):
    path = write_file(tmp_path, f"market,ts,price,size,title\na,{NOON},0.5,many,t\n")
    [table] = read_events("trades", path, columns=["title"])
    assert set(table.column_names) == {"market", "ts", "price", "title", "row"}


@pytest.mark.parametrize("block_size", [60, 1 << 20])
def test_bad_csv_row_is_skipped_and_reported_with_line_number(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
    valid_rows = f'a,{NOON},0.5,"two\nlines"\n' * 30
    invalid_rows = f'b,{NOON},1.5,x\n\nc,soon,0.5,x\nd,"0\n5"\n,{NOON},0.5,x\n'
    path = write_file(
        tmp_path, f"Export\n\nmarket,ts,price,title\n{valid_rows}{invalid_rows}z,{NOON},0.5,x"
    )
    notices = []
    columns = read_columns(path, report=notices.append)
    assert columns["row"] == [*range(30), 34]
    assert [notice.text.partition(": ")[0] for notice in notices] == [
        f"{path}, line {line}" for line in (64, 66, 67, 69)
    ]
    assert "'ts' has 'soon'" in notices[1].text


@pytest.mark.parametrize("block_size", [200, 1 << 20])
def test_bad_json_line_is_reported_with_line_number(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(json_lines, "BLOCK_SIZE", block_size)
    valid_rows = json.dumps({"market": "a", "ts": NOON, "price": 0.5}) + "\n"
    path = write_file(
        tmp_path,
        f'{valid_rows * 9}\n{{oops\n[1]\n{valid_rows}{{"price": 0.5}}\n{valid_rows}',
        "t.jsonl",
    )
    notices = []
    assert read_columns(path, report=notices.append)["row"] == [*range(9), 11, 13]
    assert [notice.text.partition(": ")[0][-7:] for notice in notices] == [
        "line 11",
        "line 12",
        "line 14",
    ]


def test_bad_parquet_row_is_reported_with_row_number(tmp_path):
    table = pa.table({"market": ["a", None, "c"], "ts": [1.7e9] * 3, "price": [0.5] * 3})
    pq.write_table(table, tmp_path / "t.parquet")
    notices = []
    assert read_columns(tmp_path / "t.parquet", report=notices.append)["row"] == [0, 2]
    assert [notice.text[-35:] for notice in notices] == ["t.parquet, row 2: market is missing"]


def test_bad_row_raises_in_stop_mode_or_without_handler(tmp_path):
    path = write_file(tmp_path, VALID_CSV + "c,never,0.5\n")
    with pytest.raises(InvalidInput, match="line 4"):
        read_columns(path, report=print, bad_rows="stop")
    with pytest.raises(InvalidInput, match="line 4"):
        list(read_events("trades", path))


def test_mostly_bad_file_raises_before_first_event(tmp_path):
    write_file(tmp_path, VALID_CSV, "1.csv")
    write_file(tmp_path, VALID_CSV + "c,never,0.5\n" * 3, "2.csv")
    with pytest.raises(InvalidInput, match=r"2\.csv, line 4.*3 of 5 rows are bad"):
        next(read_events("trades", tmp_path, report=print))


def test_bad_rows_beyond_notice_limit_are_counted(tmp_path):
    path = write_file(tmp_path, VALID_CSV + f"a,{NOON},0.5\nc,never,0.5\n" * 1500)
    notices = []
    read_columns(path, report=notices.append)
    assert sum(notice.bad_row_count for notice in notices) == 1500


@pytest.mark.parametrize("row", [f'a,{NOON},0.5,"open', f'"a,{NOON},0.5,x'])
def test_unclosed_quote_raises(tmp_path, row):
    path = write_file(tmp_path, f"market,ts,price,title\n{row}\n" + f"b,{NOON},0.5,x\n" * 3)
    with pytest.raises(InvalidInput, match="line 2: a quote"):
        read_columns(path)


@pytest.mark.parametrize("template", ["{}\n{}\n", "[\n{},\n{}\n]"])
def test_json_preserves_long_ids_and_features(tmp_path, template):
    rows = [
        f'{{"market": {LONG_ID}, "ts": 1700000000, "price": 0.5}}',
        '{"market": "007", "ts": 1700000000123, "price": "0.5", "features": {"a/b": 2, "c": "x"}}',
    ]
    columns = read_columns(write_file(tmp_path, template.format(*rows), "t.json"))
    assert columns["market"] == [LONG_ID, "007"]
    assert columns["features"] == [{"a/b": None, "c": None}, {"a/b": 2, "c": "x"}]


def test_parquet_feature_struct_is_merged_with_feature_columns(tmp_path):
    table = make_unsorted_trades(5)[:1].append_column("features", pa.array([{"a": "x", "b": 2}]))
    pq.write_table(table.append_column("Wind", pa.array([3])), tmp_path / "t.parquet")
    columns = read_columns(tmp_path / "t.parquet", features=("wind", "a"))
    assert columns["features"] == [{"a": "x", "b": 2, "wind": 3}]


def test_outcomes_have_won_ts_and_typed_extra_columns(tmp_path):
    path = write_file(
        tmp_path,
        "Date;Team;Line;Code;Result\n13.01.2024;Lions;3,5;007;Win\n14.01.2024;Bears;7;8;0\n"
        "15.01.2024;Bears;1;9;push\n16.01.2024;Bears;1;9;maybe\nTotal;;12,5;;1\n",
    )
    notices = []
    (batch,) = read_outcomes(path, FileSettings(time_zone="UTC"), notices.append)
    columns = batch.to_pydict()
    assert columns["won"] == [True, False]
    assert (columns["line"], columns["code"]) == ([3.5, 7], ["007", "8"])
    assert [time.day for time in columns["ts"]] == [13, 14]
    assert [notice.text.partition(": ")[0][-6:] for notice in notices] == ["line 5", "line 6"]
