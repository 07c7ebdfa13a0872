"""Grids of experiments. A cell runs `coralq` commands, so it gives what the command line gives."""
