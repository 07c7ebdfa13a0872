"""Which time limits users could lower. `rule` needs no pandas, so that the daemon can use it too."""
