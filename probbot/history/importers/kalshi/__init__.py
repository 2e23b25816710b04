"""Saved responses of Kalshi's REST API, with prices in cents (before March 2026) or dollars."""
