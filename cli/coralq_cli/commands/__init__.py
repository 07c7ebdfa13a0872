"""One module a command. Heavy imports stay inside the functions, so that `--help` starts at once."""
