"""A simulator of markets whose true probabilities are known.

>>> simulation = simulate(preset("biased", events=50, seed=1))
>>> simulation.trades.column_names
['venue', 'market', 'event', 'ts', 'price', 'category', 'closes_at', 'truth']
"""

from probbot.history.simulate.presets import PRESETS, busy, preset
from probbot.history.simulate.scenario import Scenario
from probbot.history.simulate.tables import Simulated, simulate

__all__ = ["PRESETS", "Scenario", "Simulated", "busy", "preset", "simulate"]
