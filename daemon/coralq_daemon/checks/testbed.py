"""What `coralq coflow emulate` needs. A site can do without it, so nothing here is a failure."""

from collections.abc import Iterator

from coralq_daemon.checks import Check, Setup
from coralq_emulation.testbed.requirements import requirements


def checks(setup: Setup) -> Iterator[Check]:
    """Each thing that is missing, or else one line: first on this kernel, then what the VM adds."""
    here = requirements(vm=False)
    for title, needs in (("emulate", here), ("emulate --vm", requirements(vm=True))):
        if all(need.met or not need.needed for need in needs):
            yield Check(title, "ok", "It has what it needs.")
        else:
            yield Check(title, "warn", "It cannot run here. Nothing else depends on it.")
        for need in needs:
            if not need.met and (needs is here or need not in here):
                yield Check(need.name, "warn" if need.needed else "skip", need.detail, need.cure)
