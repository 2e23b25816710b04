"""Readers that split Parquet, CSV and JSON files into chunks of unconverted cells."""
