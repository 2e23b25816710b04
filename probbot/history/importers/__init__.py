"""Converters from published data sets to trades.parquet and resolutions.parquet."""
