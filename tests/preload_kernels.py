"""Loads the kernels of a worker and of a backtest, and compiles any that are not cached.

The fork server imports it, so that its children need not load them. `make test` runs it first, so
that the test processes do not all compile the same kernels at once.
"""

import gc

from probbot.backtesting.tables import run_backtest
from probbot.history.simulate import preset, simulate
from streams.config import Config
from streams.worker.app import build_decoders
from streams.worker.warm_up import warm_up

warm_up(Config(), build_decoders(Config()))
_simulation = simulate(preset("demo", events=200, days=10))
run_backtest(Config(), [_simulation.trades], [_simulation.resolutions])
gc.freeze()  # or each child's first collection would copy every page of the fork server's heap
