"""Advice on time limits from the store: an RPC, and the hook's hints."""
