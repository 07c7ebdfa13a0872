"""A binary heap in the first `count` entries of an array. Of equal keys, the lower index comes first."""

from coralq_backfill_sim.kernel.state import Records
from coralq_common.compiling import inner_kernel


@inner_kernel
def push(heap: Records, count: int, key: float, index: int) -> None:
    slot = count
    while slot and _before(key, index, heap[(slot - 1) // 2].key, heap[(slot - 1) // 2].index):
        heap[slot] = heap[(slot - 1) // 2]
        slot = (slot - 1) // 2
    heap[slot].key, heap[slot].index = key, index


@inner_kernel
def pop(heap: Records, count: int) -> int:
    """Remove the first entry, and return its index."""
    first, last, slot = heap[0].index, heap[count - 1], 0
    while 2 * slot + 2 < count:
        left, right = heap[2 * slot + 1], heap[2 * slot + 2]
        child = 2 * slot + 1 + _before(right.key, right.index, left.key, left.index)
        if not _before(heap[child].key, heap[child].index, last.key, last.index):
            break
        heap[slot], slot = heap[child], child
    heap[slot].key, heap[slot].index = last.key, last.index
    return int(first)


@inner_kernel
def _before(key: float, index: int, other_key: float, other_index: int) -> bool:
    return (key < other_key) | ((key == other_key) & (index < other_index))
