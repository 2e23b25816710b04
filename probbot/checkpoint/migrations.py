"""Every change to a stored part or column since format 1. An entry is never removed."""

from probbot.checkpoint.evolution import Migrations
from probbot.model.buckets import BUCKET
from probbot.model.cells import CELL
from probbot.model.design_effect import CLUSTER
from probbot.model.drift import CALIBRATION_DAY
from probbot.schema.rows import FILL, TRIAL
from probbot.schema.shard_tables import EVENT, MARKET
from probbot.trading.profit_model import PROFIT_POSTERIOR

MIGRATIONS = Migrations(
    renamed_parts={
        "counts": "counters",
        "evidence.clock": "evidence.decay",
        "evidence.pooling.since": "evidence.pooling.refit_counters",
        "evidence.trend.unseen": "evidence.trend.unseen_variance",
        "homes": "home_partitions",
        "ids": "trade_ids",
        "numbers": "status",
        "recent": "recent_results",
        "record.beliefs": "record.posteriors",
        "record.lines": "record.segments",
        "scores.clock": "scores.decay",
        "touches": "visited_buckets",
        "waiting": "settlement_queue",
    },
    renamed_columns={
        MARKET: {"born": "first_trade_at", "lessons": "observation_count"},
        EVENT: {"touches": "visited_buckets"},
        TRIAL: {"at": "effective_at"},
        FILL: {"at": "effective_at"},
        BUCKET: {
            "odd": "is_outlier",
            "paid": "price_sum",
            "crowd": "design_effect_sum",
            "lift": "trend_shift_sum",
            "doubt": "trend_var_sum",
        },
        CELL: {"paid": "price_sum", "firsts": "n_by_level"},
        CLUSTER: {"at": "updated_at", "misses": "residuals", "stretches": "period_count"},
        CALIBRATION_DAY: {"miss": "residual"},
        PROFIT_POSTERIOR: {"proven": "allows_stake"},
    },
)
