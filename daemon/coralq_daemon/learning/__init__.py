"""Keeping the model up to date: a child process refits it on the store, and the daemon serves what wins."""
