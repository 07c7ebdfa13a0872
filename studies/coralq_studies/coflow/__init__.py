"""Comparisons of coflow policies: on one trace, paired over many, and on real TCP."""
