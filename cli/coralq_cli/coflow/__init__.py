"""The `coralq coflow` commands, one to a module."""
