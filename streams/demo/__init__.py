"""The engine and the dashboard on simulated markets, in one process."""
