"""Generates synthetic, fairly priced markets in the file layout of Becker's data set."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

START = 1_672_531_200
"""2023, in Unix seconds."""
SPAN_SECONDS = 730 * 86400
LIFETIME_SECONDS = 3 * 86400
TRADES_PER_MARKET = 100
EXCHANGE_ADDRESS = "0x4bFb41d5B3570DeFd03C39a9A4D8dE6Bd8B8982E"
FIRST_BLOCK = 40_000_000
BLOCK_SECONDS = 20


def generate_data_set(
    root: Path,
    file_count: int,
    rows_per_file: int = 10_000,
    polymarket_fraction: float = 0.2,
    seed: int = 0,
):
    """Write `file_count` trade files. A Polymarket trade has a maker log and a taker log."""
    rng = np.random.default_rng(seed)
    polymarket_file_count = round(file_count * polymarket_fraction)
    for file_index in range(file_count - polymarket_file_count):
        _write_kalshi_files(root / "kalshi", file_index, rows_per_file, rng)
    for file_index in range(polymarket_file_count):
        _write_polymarket_files(root / "polymarket", file_index, rows_per_file, rng)
    blocks = np.arange(
        (SPAN_SECONDS + LIFETIME_SECONDS) // BLOCK_SECONDS + 1 if polymarket_file_count else 0
    )
    for start in range(0, len(blocks), 100_000):
        block_offsets = blocks[start : start + 100_000]
        times = _format_iso_times(START + block_offsets * BLOCK_SECONDS)
        columns = {"block_number": FIRST_BLOCK + block_offsets, "timestamp": times}
        pq.write_table(
            pa.table(columns),
            _prepare_path(root / "polymarket", "blocks", start, len(block_offsets)),
        )


def write_parquet(venue_directory: Path, subdirectory: str, data, file_index: int = 0):
    """Write one Parquet file from `data`, which is a dict of columns or a list of rows."""
    table = pa.Table.from_pylist(data) if isinstance(data, list) else pa.table(data)
    if subdirectory != "blocks" and "_fetched_at" not in table.column_names:
        fetched_at = pa.scalar((START + SPAN_SECONDS + 30 * 86400) * 10**9, pa.timestamp("ns"))
        table = table.append_column("_fetched_at", pa.repeat(fetched_at, len(table)))
    pq.write_table(table, _prepare_path(venue_directory, subdirectory, file_index * 10_000, 10_000))


def _prepare_path(venue_directory, subdirectory, start, row_count):
    (venue_directory / subdirectory).mkdir(parents=True, exist_ok=True)
    return venue_directory / subdirectory / f"{subdirectory}_{start}_{start + row_count}.parquet"


def _sample_markets(trade_count, rng):
    """Return each market's opening time and result, and each trade's time and price in cents."""
    count = trade_count // TRADES_PER_MARKET
    opened_at = START + rng.integers(0, SPAN_SECONDS, count)
    cents = rng.integers(1, 100, count)
    won = rng.random(count) < cents / 100
    # Like the API, list each market's trades newest first.
    ages = -np.sort(-rng.random((count, TRADES_PER_MARKET)) * LIFETIME_SECONDS)
    return opened_at, won, (opened_at[:, None] + ages).ravel(), np.repeat(cents, TRADES_PER_MARKET)


def _to_timestamps(seconds):
    return pa.array((seconds * 1e6).astype(np.int64) * 1000, pa.timestamp("ns", "UTC"))


def _format_iso_times(seconds):
    """Equivalent to `pc.strftime` with "%FT%TZ", which is too slow for millions of blocks."""
    text = pa.array(seconds, pa.timestamp("s")).cast(pa.string())
    return pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")


def _generate_hex_strings(count, digits, rng):
    text = rng.bytes(count * digits // 2).hex().encode()
    return pa.Array.from_buffers(pa.binary(digits), count, [None, pa.py_buffer(text)]).cast(
        pa.string()
    )


def _write_kalshi_files(venue_directory, file_index, trade_count, rng):
    opened_at, won, times, cents = _sample_markets(trade_count, rng)
    days = pc.utf8_upper(
        pc.strftime(_to_timestamps(opened_at + LIFETIME_SECONDS), "%y%b%d")
    ).to_pylist()
    events = [
        f"KXS{(file_index + index) % 50}-{day}N{file_index}X{index}"
        for index, day in enumerate(days)
    ]
    tickers = pa.array([f"{event}-T1" for event in events])
    markets = {
        "ticker": tickers,
        "event_ticker": events,
        "market_type": ["binary"] * len(won),
        "title": [f"Will the reading for {event} be above the strike?" for event in events],
        "yes_sub_title": ["Above 1"] * len(won),
        "status": ["finalized"] * len(won),
        "result": np.where(won, "yes", "no"),
        "last_price": np.where(won, 99, 1),
        "created_time": _to_timestamps(opened_at),
        "open_time": _to_timestamps(opened_at),
        "close_time": _to_timestamps(opened_at + LIFETIME_SECONDS),
    }
    write_parquet(venue_directory, "markets", markets, file_index)
    sizes = rng.integers(1, 200, len(times))
    trades = {
        "trade_id": _generate_hex_strings(len(times), 36, rng),
        "ticker": tickers.take(np.arange(len(times)) // TRADES_PER_MARKET),
        # pandas stores an integer column with nulls as floats.
        "count": sizes.astype(float) if file_index % 7 == 1 else sizes,
        "yes_price": cents,
        "no_price": 100 - cents,
        "taker_side": pc.if_else(rng.random(len(times)) < 0.5, "yes", "no"),
        "created_time": _to_timestamps(times),
    }
    write_parquet(venue_directory, "trades", trades, file_index)


def _write_polymarket_files(venue_directory, file_index, trade_count, rng):
    opened_at, won, times, cents = _sample_markets(trade_count, rng)
    tokens = [str(int.from_bytes(rng.bytes(32))) for _ in range(2 * len(won))]
    markets = {
        "id": [str(file_index * 10_000 + index) for index in range(len(won))],
        "condition_id": ["0x" + rng.bytes(32).hex() for _ in won],
        "question": [f"Will thing {file_index}-{index} happen?" for index in range(len(won))],
        "outcomes": ['["Yes", "No"]'] * len(won),
        "outcome_prices": np.where(won, '["1", "0"]', '["0", "1"]'),
        "clob_token_ids": [
            json.dumps(tokens[index : index + 2]) for index in range(0, len(tokens), 2)
        ],
        "closed": [True] * len(won),
        "end_date": _to_timestamps(opened_at + LIFETIME_SECONDS),
        "created_at": _to_timestamps(opened_at),
    }
    write_parquet(venue_directory, "markets", markets, file_index)
    trade_index = np.repeat(np.arange(len(times)), 2)
    is_taker_log = np.arange(len(trade_index)) % 2 == 1
    is_second_token = rng.integers(0, 2, len(times))[trade_index]
    is_buy = (rng.random(len(times)) < 0.5)[trade_index] == is_taker_log
    token = pa.array(tokens).take(2 * (trade_index // TRADES_PER_MARKET) + is_second_token)
    shares = rng.integers(1, 200, len(times))[trade_index] * 1_000_000
    cash = shares // 100 * np.where(is_second_token, 100 - cents[trade_index], cents[trade_index])
    trades = {
        "block_number": FIRST_BLOCK
        + ((times[trade_index] - START) // BLOCK_SECONDS).astype(np.int64),
        "transaction_hash": _generate_hex_strings(len(times), 64, rng).take(trade_index),
        "log_index": np.arange(len(trade_index)),
        "maker": pa.repeat("0x" + "1" * 40, len(trade_index)),
        "taker": pc.if_else(is_taker_log, EXCHANGE_ADDRESS, "0x" + "2" * 40),
        "maker_asset_id": pc.if_else(is_buy, "0", token),
        "taker_asset_id": pc.if_else(is_buy, token, "0"),
        "maker_amount": np.where(is_buy, cash, shares),
        "taker_amount": np.where(is_buy, shares, cash),
        "fee": np.zeros(len(trade_index), np.int64),
        "timestamp": pa.nulls(len(trade_index)),
        "_contract": pa.repeat("CTF Exchange", len(trade_index)),
    }
    write_parquet(venue_directory, "trades", trades, file_index)
