"""SQL that converts each venue's files to common `markets` and `trades` relations.

Every source column is cast, because pandas inferred the types separately for each file.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class VenueQueries:
    """The queries for one venue."""

    subdirectories: tuple[str, ...]
    """Each is available to the queries as a view named `VENUE_SUBDIRECTORY`."""
    markets_sql: str
    """Besides event fields, it selects `ended_at`, `known_by` (a time when the result was known,
    or null), `min_volume` (the collector's volume filter), `tokens` and `fetched_at`."""
    trades_sql: str
    """It may join the table `markets`. `market_index` or `ts` is null if the trade's market or
    time is not in the data set. `tie_breaker` orders trades with equal `ts`."""


# An event ticker such as KXHIGHCHI-24OCT22 is fixed at listing, so its date has no look-ahead.
_TICKER_DATE_SQL = r"""
    try_strptime(regexp_extract(event_ticker::VARCHAR, '-(\d\d[A-Z]{3}\d\d)', 1), '%y%b%d')
"""

# Tickers that start with KXMVE are combos: combinations of several markets.
_KALSHI = VenueQueries(
    ("markets", "trades"),
    markets_sql=f"""
    SELECT 'kalshi' AS venue, ticker::VARCHAR AS market, event_ticker::VARCHAR AS event,
        split_part(event_ticker::VARCHAR, '-', 1) AS cluster,
        left(trim(concat_ws(' ', title::VARCHAR, yes_sub_title::VARCHAR)), 500) AS title,
        CASE WHEN getvariable('ticker_dates')
            THEN timezone('America/New_York', {_TICKER_DATE_SQL} + INTERVAL 1 DAY) END AS closes_at,
        CASE WHEN lower(status::VARCHAR) IN ('finalized', 'settled') THEN
            CASE result::VARCHAR WHEN 'yes' THEN 'yes' WHEN 'no' THEN 'no'
                WHEN 'scalar' THEN 'void' WHEN 'void' THEN 'void' END END AS result,
        close_time::TIMESTAMPTZ AS ended_at,
        CASE WHEN close_time IS NULL THEN _fetched_at::TIMESTAMPTZ END AS known_by,
        100 AS min_volume, NULL::VARCHAR[] AS tokens, _fetched_at::TIMESTAMPTZ AS fetched_at
    FROM kalshi_markets
    WHERE ticker::VARCHAR IN (SELECT DISTINCT ticker::VARCHAR FROM kalshi_trades)
        AND NOT starts_with(ticker::VARCHAR, 'KXMVE')
    """,
    # In later files the collector truncated float prices to cents, so YES and NO can sum to 99.
    # Floating-point error lowered 29, 57 and 58 by one; any other such price was a sub-cent price.
    # The API lists trades newest first, so among equal times a later row is an earlier trade.
    trades_sql="""
    SELECT market_index, created_time::TIMESTAMPTZ AS ts,
        -(file * 16777216 + file_row) AS tie_breaker, trade_id::VARCHAR AS id,
        CASE WHEN yes_price::DOUBLE + no_price::DOUBLE IS DISTINCT FROM 99 THEN yes_price::DOUBLE
            WHEN yes_price::DOUBLE IN (28, 56, 57) THEN yes_price::DOUBLE + 1
            WHEN no_price::DOUBLE IN (28, 56, 57) THEN yes_price::DOUBLE
            ELSE yes_price::DOUBLE + 0.5 END / 100 AS price,
        "count"::DOUBLE AS size,
        CASE taker_side::VARCHAR WHEN 'yes' THEN true WHEN 'no' THEN false END AS bought_yes
    FROM kalshi_trades
    LEFT JOIN (SELECT market_index, market FROM markets WHERE venue = 'kalshi')
        ON market = ticker::VARCHAR
    WHERE NOT starts_with(coalesce(ticker::VARCHAR, ''), 'KXMVE')
    """,
)

_EXCHANGE_ADDRESSES_SQL = """
    ('4bfb41d5b3570defd03c39a9a4d8de6bd8b8982e', 'c5d563a36ae78145c45a50134d48a1215220f80a')
"""

_POLYMARKET = VenueQueries(
    ("markets", "trades", "blocks"),
    # In a closed market, an outcome price such as 0.995 is the last traded price, not a payout.
    markets_sql="""
    SELECT 'polymarket' AS venue, lower(condition_id::VARCHAR) AS market, NULL::VARCHAR AS event,
        NULL::VARCHAR AS cluster, left(question::VARCHAR, 500) AS title,
        end_date::TIMESTAMPTZ AS closes_at,
        CASE WHEN closed::BOOLEAN AND len(payouts) = 2 THEN
            CASE WHEN payouts[1] >= 0.9999 AND payouts[2] <= 0.0001 THEN 'yes'
                WHEN payouts[2] >= 0.9999 AND payouts[1] <= 0.0001 THEN 'no'
                WHEN payouts[1] = 0.5 AND payouts[2] = 0.5 THEN 'void' END END AS result,
        end_date::TIMESTAMPTZ AS ended_at, _fetched_at::TIMESTAMPTZ AS known_by,
        0 AS min_volume, tokens, _fetched_at::TIMESTAMPTZ AS fetched_at
    FROM (
        SELECT *, try(from_json(outcome_prices::VARCHAR, '["DOUBLE"]')) AS payouts,
            try(from_json(clob_token_ids::VARCHAR, '["VARCHAR"]')) AS tokens
        FROM polymarket_markets
    )
    WHERE len(tokens) = 2 AND condition_id::VARCHAR <> ''
    """,
    # A match emits one log per maker order, then one for the taker order, whose `taker` is the
    # exchange contract. Only that log is kept. Asset 0 is cash. Buying the second token at p is
    # equivalent to selling the first at 1 - p.
    trades_sql=f"""
    SELECT market_index, ts, block_number * 16777216 + log_index AS tie_breaker,
        concat('0x', hash, ':', right(token, 12), CASE WHEN is_buy THEN ':b' ELSE ':s' END) AS id,
        round(CASE WHEN is_first_token THEN cash / shares ELSE 1 - cash / shares END, 6) AS price,
        shares / 1e6 AS size, is_buy = is_first_token AS bought_yes
    FROM (
        SELECT block_number::BIGINT AS block_number, log_index::BIGINT AS log_index,
            replace(lower(transaction_hash::VARCHAR), '0x', '') AS hash,
            maker_asset_id::VARCHAR = '0' AS is_buy,
            CASE WHEN is_buy THEN taker_asset_id::VARCHAR ELSE maker_asset_id::VARCHAR END AS token,
            CASE WHEN is_buy THEN maker_amount ELSE taker_amount END::DOUBLE AS cash,
            CASE WHEN is_buy THEN taker_amount ELSE maker_amount END::DOUBLE AS shares
        FROM polymarket_trades
        WHERE right(lower(taker::VARCHAR), 40) IN {_EXCHANGE_ADDRESSES_SQL}
    )
    LEFT JOIN (
        SELECT market_index, unnest(tokens) AS token, unnest([true, false]) AS is_first_token
        FROM markets WHERE venue = 'polymarket'
    ) USING (token)
    LEFT JOIN (
        SELECT block_number::BIGINT AS block_number, "timestamp"::TIMESTAMPTZ AS ts
        FROM polymarket_blocks
    ) USING (block_number)
    """,
)

VENUE_QUERIES = {"kalshi": _KALSHI, "polymarket": _POLYMARKET}
