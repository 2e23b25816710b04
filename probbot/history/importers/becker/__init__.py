"""Jonathan Becker's Kalshi and Polymarket data set (Jon-Becker/prediction-market-analysis)."""
