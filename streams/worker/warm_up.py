"""Compiling or loading the kernels before the worker joins its group and delays a rebalance."""

from collections.abc import Mapping

import numpy as np

from probbot.engine.loop import run_engine
from probbot.events.encode import encode_json_lines
from probbot.events.kinds import TRADE_SPEC
from probbot.history.simulate import preset, simulate
from probbot.settings.engine import Settings
from streams.codec.decoder import Decoder
from streams.kafka.overrides.records import Span, extract_values


def warm_up(settings: Settings, decoders: Mapping[str, Decoder]) -> None:
    """Run a small simulated feed through the trade decoder and the engine."""
    simulated = simulate(preset("biased", events=30, days=10))
    lines = encode_json_lines(simulated.trades.slice(0, 2))
    decoders[TRADE_SPEC.topic].decode(lines, np.arange(len(lines)), 0)
    extract_values([Span(0, 0, [(0, 0, np.frombuffer(b"", np.uint8))], 0)])
    for _ in run_engine(settings, [simulated.trades], [simulated.resolutions]):
        pass
