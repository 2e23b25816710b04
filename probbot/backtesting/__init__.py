"""Backtests: the engine over historical events, and the evaluation of its signals.

`streaming` runs a backtest and passes each engine output to a callback. `tables` collects those
outputs in memory, and `writer` writes them to a backtest directory.
"""
