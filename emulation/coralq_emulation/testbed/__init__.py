"""Replaying a coflow trace as real TCP transfers on Mininet.

    command ──pipe── coordinator ──pipes── one agent on each host ══TCP══ Linux bridge
    (threshold source)  └────────── in namespaces of their own, or in a VM ──────────┘

The package `inside` is the right-hand part. The pipe is its only way out, so a threshold source, which may
need the real network, stays with the command. When the pipe closes, the kernel removes everything inside.

The interface for users is `coralq coflow emulate`; nothing here is public.
"""

__all__: list[str] = []
