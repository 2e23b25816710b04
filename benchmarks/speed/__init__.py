"""Speed of probbot and of other Python stream processors, on the same broker and data."""
