"""A backtest's report, and the charts and styles that the dashboard shares with it."""

from probbot.report.page.report import render

__all__ = ["render"]
