"""Row types and tables that the engine's packages share."""
