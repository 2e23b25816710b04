"""Evaluation of a backtest: profit, scores, the verdict and the HTML page."""
