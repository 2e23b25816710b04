"""Signals, fees, paper orders, the track record and stakes. See docs/money.md."""
