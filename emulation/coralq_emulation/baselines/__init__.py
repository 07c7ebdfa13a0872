"""Policies from the literature, to compare with."""
