"""Read-only connectors for Kalshi and Polymarket, the live feed and the history download.

Each layer imports only earlier ones: `core`; `client`; `kalshi`, `polymarket` and `feed`, which are
independent of each other; and the top-level modules, which assemble them.
"""
