"""Real markets: the log loss saved against the price, by probbot and by the baselines."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.model import baselines
from benchmarks.model.markdown import format_target, print_header, print_row
from benchmarks.model.scoring import compute_log_loss, price_trades
from probbot.events.dictionary import cast_label_columns
from probbot.history.files import read_events
from probbot.settings.engine import Settings
from probbot.settings.model import ModelSettings
from probbot.stats.clustered import clustered_mean
from probbot.stats.recalibrate import Isotonic, Platt

_DATASETS = ("kalshi-weather", "football", "forecastbench")


def report_datasets(data_directory: Path) -> None:
    print_header(
        "Log loss saved, thousandths of a nat",
        "Textbook",
        "Platt",
        "Isotonic",
        "Boosted trees",
        "probbot",
        "Lead over Platt or isotonic",
        "Lead over the trees",
        "",
    )
    for name in _DATASETS:
        if (data_directory / name).is_dir():
            _report_dataset(data_directory / name)
        else:
            print_row(name, f"not in {data_directory}")


def _report_dataset(directory: Path) -> None:
    trades, resolutions = (
        pa.concat_tables(
            cast_label_columns(pa.string(), read_events(kind, directory / f"{kind}.parquet"))
        )
        for kind in ("trades", "resolutions")
    )
    priced, _ = price_trades(trades, resolutions, Settings())
    textbook, _ = price_trades(trades, resolutions, Settings(model=ModelSettings(anchor="none")))
    settled = resolutions.take(pc.index_in(trades["market"], resolutions["market"]))
    result = settled["result"].fill_null("void").to_numpy()
    resolved_at = settled["ts"].cast(pa.int64()).fill_null(0).to_numpy()
    is_scored = (result != "void") & (priced["ts"] < resolved_at)
    market = pc.dictionary_encode(trades["market"].combine_chunks()).indices.to_numpy()
    event = np.where(priced["event"] != 0, priced["event"], priced["name"])
    history = baselines.History(
        priced["price"],
        (result == "yes").astype(float),
        priced["ts"],
        np.maximum(resolved_at, priced["closes_at"]),
        baselines.compute_feature_codes(trades, priced, market, event),
    )
    subsets = {directory.name: np.flatnonzero(is_scored)}
    if directory.name == "kalshi-weather":
        # Arrivals: each market's first trade at each whole-cent price.
        cents = np.rint(priced["price"] * 100).astype(np.int64)
        arrivals = np.sort(np.unique(market * 101 + cents, return_index=True)[1])
        subsets[f"{directory.name}, arrivals"] = arrivals[is_scored[arrivals]]
    for name, rows in subsets.items():
        subset = baselines.History(*(column[rows] for column in history))
        _report_rows(name, subset, event[rows], priced["prob"][rows], textbook["prob"][rows])


def _report_rows(
    name: str,
    history: baselines.History,
    event: np.ndarray,
    default_prob: np.ndarray,
    textbook: np.ndarray,
) -> None:
    forecasts = (
        textbook,
        baselines.predict_recalibrated(Platt.fit, history),
        baselines.predict_recalibrated(Isotonic.fit, history),
        baselines.predict_boosted(history),
        default_prob,
    )
    price_loss = compute_log_loss(history.price, history.won)
    gains = [price_loss - compute_log_loss(prob, history.won) for prob in forecasts]
    _, platt, isotonic, trees, probbot = gains
    best_recalibration = max(platt, isotonic, key=np.mean)
    estimates = [
        clustered_mean(gain, event)
        for gain in (*gains, probbot - best_recalibration, probbot - trees)
    ]
    lead = estimates[-2]
    if name.endswith("arrivals"):
        ratio = probbot.mean() / best_recalibration.mean()
        outcome = f"{format_target(lead.mean > 2 * lead.se)}, {ratio:.1f} times the gain"
    else:
        outcome = format_target(lead.mean > -2 * lead.se and probbot.mean() >= -0.5)
    print_row(
        name, *(f"{estimate.mean:+.2f} ± {estimate.se:.2f}" for estimate in estimates), outcome
    )
