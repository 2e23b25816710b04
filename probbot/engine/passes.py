"""The order of the passes over a shard's trades."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from probbot.engine.admission import AdmissionWindow, admit_trades
from probbot.engine.trials import record_trials
from probbot.features.hierarchy import Codes, FeatureLayout, compute_features
from probbot.model.pricing import price_trades
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.table import Slots
from probbot.schema.output_buffers import OutputBuffers
from probbot.schema.shard_tables import ShardTables
from probbot.trading.order_context import OrderContext
from probbot.trading.signals import SignalRules, generate_signals


def run_passes(
    tables: ShardTables,
    trades: Rows,
    codes: Codes,
    output: OutputBuffers,
    recent_results: Slots,
    window: AdmissionWindow,
    layout: FeatureLayout,
    rules: SignalRules,
    order_context: OrderContext,
    clusters: Slots,
    pricer: Any,
    chunk_size: int,
) -> None:
    """Run every pass over each chunk of `trades`. `pricer` is a function of (trades, codes)."""
    for start in range(0, len(trades), chunk_size):
        chunk, chunk_codes = trades[start : start + chunk_size], codes[start : start + chunk_size]
        admit_trades(tables, chunk, recent_results, window)
        compute_features(chunk, chunk_codes, tables.markets.rows, tables.events.rows, layout)
        _apply_pricer(pricer, chunk, chunk_codes)
        record_trials(tables, chunk, chunk_codes, layout.price_index, output, start)
        generate_signals(tables, chunk, rules, order_context, clusters, output, start)


run_compiled_passes = compile_kernel(run_passes)
"""`run_passes` in one call that releases the GIL. `pricer` is the model's `Pricing` tuple."""


def _apply_pricer(pricer: Any, trades: Rows, codes: Codes) -> None:
    pricer(trades, codes)


def _select_compiled_pricer(pricer: Any, trades: Any, codes: Any) -> Callable[..., None]:
    """Return the implementation of `_apply_pricer` for compiled code."""

    def apply_pricer(pricer: Any, trades: Any, codes: Any) -> None:
        buckets, values, snapshot, cache = pricer
        price_trades(buckets, values, snapshot, cache, trades, codes)

    return apply_pricer


overload(_apply_pricer, jit_options={"_nrt": False}, inline="always")(_select_compiled_pricer)
