"""The Kalshi connector. REST needs no API key; the WebSocket does."""
