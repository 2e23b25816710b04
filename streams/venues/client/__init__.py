"""REST and WebSocket clients, payload validation and caching, shared by the connectors."""
