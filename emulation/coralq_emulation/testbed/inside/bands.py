"""The tc tree on each end of each link: a TBF at the link's rate, over eleven strict-priority bands.

Band 0 takes whatever is unmarked: handshakes and ACKs, without which a flow of any priority would stall.
Queue q is band q + 1, and its packets carry that number as their DSCP.
"""

import json
from collections.abc import Iterator

from coralq_emulation.testbed.settings import Settings
from coralq_emulation.thresholds import QUEUES

BANDS = QUEUES + 1

# A starved band must not drop: a flow that loses its retransmissions too takes many seconds to recover.
_LEAF_PACKETS = 10_000
_FIRST_LEAF_HANDLE = 0x100
_HTB_PRIORITIES = 8


def type_of_service(queue: int) -> int:
    return (queue + 1) << 2


def tree(device: str, settings: Settings, qdisc: str) -> list[str]:
    """The lines for `tc -batch` that build the tree with `prio` or `htb`."""
    shape = f"rate {settings.link_bytes_per_s * 8:.0f}bit burst {settings.burst_bytes} limit 10m"
    root = f"qdisc add dev {device} root handle 1: tbf {shape}"
    return [root, *(_prio(device) if qdisc == "prio" else _nested_htb(device))]


def read_counters(statistics: str) -> tuple[list[int], int]:
    """From `tc -s -j qdisc show`: the bytes that each band has sent, and the packets dropped."""
    sent, dropped = [0] * BANDS, 0
    for qdisc in json.loads(statistics):
        band = int(qdisc["handle"].rstrip(":"), 16) - _FIRST_LEAF_HANDLE
        if 0 <= band < BANDS:
            sent[band] += qdisc["bytes"]
            dropped += qdisc["drops"]
    return sent, dropped


def _prio(device: str) -> Iterator[str]:
    yield f"qdisc add dev {device} parent 1:1 handle 2: prio bands {BANDS} priomap" + " 0" * 16
    for band in range(BANDS):
        yield _leaf(device, f"2:{band + 1:x}", band)
        yield _filter(device, f"2:{band + 1:x}", band)


def _nested_htb(device: str) -> Iterator[str]:
    """HTB has eight priorities, so its last class holds a second HTB *qdisc* with the remaining bands.

    Two simpler layouts fail silently: priorities above 7 share equally, and nested *classes* of one HTB
    invert the priority at the boundary.
    """
    last = _HTB_PRIORITIES - 1
    yield from _htb(device, "1:1", "2", _HTB_PRIORITIES)
    yield from _htb(device, f"2:{last + 1}", "3", BANDS - last)
    for band in range(BANDS):
        yield _filter(device, f"2:{min(band, last) + 1}", band)
        if band < last:
            yield _leaf(device, f"2:{band + 1}", band)
        else:
            yield _leaf(device, f"3:{band - last + 1}", band)
            yield _filter(device, f"3:{band - last + 1}", band)


def _htb(device: str, parent: str, major: str, classes: int) -> Iterator[str]:
    """An HTB that only orders. No class ever runs out of tokens; the TBF above does the shaping."""
    yield f"qdisc add dev {device} parent {parent} handle {major}: htb default 1"
    for priority in range(classes):
        yield (
            f"class add dev {device} parent {major}: classid {major}:{priority + 1} "
            f"htb rate 100gbit burst 10m cburst 10m quantum 1514 prio {priority}"
        )


def _leaf(device: str, parent: str, band: int) -> str:
    handle = _FIRST_LEAF_HANDLE + band
    return f"qdisc add dev {device} parent {parent} handle {handle:x}: pfifo limit {_LEAF_PACKETS}"


def _filter(device: str, target: str, band: int) -> str:
    major = target.partition(":")[0]
    return (
        f"filter add dev {device} parent {major}: protocol ip prio 1 "
        f"u32 match ip dsfield {band << 2:#x} 0xfc flowid {target}"
    )
