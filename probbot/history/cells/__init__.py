"""Maps a file's column names to fields, and converts its cells to typed values."""
