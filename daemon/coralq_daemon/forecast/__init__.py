"""Start forecasts. The daemon holds only their results; `child` makes them, in a process of its own."""
