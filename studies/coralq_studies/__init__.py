"""Studies of logs and traces: comparisons with controls and ranges, and tuning. Nothing here prints."""
