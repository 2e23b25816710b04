"""Events as Arrow columns. `kinds` declares each input event; `validation` enforces that."""
