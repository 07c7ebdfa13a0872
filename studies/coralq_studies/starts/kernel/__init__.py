"""The compiled part of the trees' features."""
