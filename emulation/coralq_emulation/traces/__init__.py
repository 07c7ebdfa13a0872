"""Coflow traces: the type, the file format, generators and the size bins."""
