"""What the testbed needs of a machine, and the Debian package that provides each thing."""

import platform
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from coralq_common.errors import CoralQError, option
from coralq_emulation.testbed.kernel import KERNEL_CURE, find_kernel
from coralq_emulation.testbed.sandbox import failure, find_program, unshare_command
from coralq_emulation.testbed.vm import KVM_DEVICE, MODULES, QEMU, kvm_is_open

_PROGRAMS = {
    "mnexec": "mininet",
    "ifconfig": "net-tools",
    "brctl": "bridge-utils",
    "ip": "iproute2",
    "tc": "iproute2",
    "unshare": "util-linux",
    "setpriv": "util-linux",
    "bash": "bash",
    "which": "debianutils",
}

# Each kernel feature, the program that tries it in a scratch namespace, and that program's lines.
_ON_LOOPBACK = "qdisc add dev lo root handle 1:"
_FEATURES = {
    "veth": ("ip", "link add name v0 type veth peer name v1"),
    "bridge": ("ip", "link add name b0 type bridge"),
    "sch_tbf": ("tc", f"{_ON_LOOPBACK} tbf rate 1mbit burst 15000 limit 15000"),
    "sch_prio": ("tc", f"{_ON_LOOPBACK} prio"),
    "sch_htb": ("tc", f"{_ON_LOOPBACK} htb"),
    "cls_u32": ("tc", f"{_ON_LOOPBACK} {{qdisc}}\nfilter add dev lo parent 1: u32 match u32 0 0 flowid 1:1"),
}
_MODULE_CURE = (
    "It comes with the kernel's package (linux-image-amd64; on Red Hat, kernel-modules-extra): as root, run "
    f"`modprobe {{}}`. Or use {option('vm', True)}."
)


class Requirement(NamedTuple):
    """The testbed runs without one that is not `needed`. `cure` is empty if it is `met`."""

    name: str
    met: bool
    detail: str
    cure: str = ""
    needed: bool = True


def requirements(*, vm: bool, qdisc: str = "auto", kernel: Path | None = None) -> list[Requirement]:
    """Check everything for a run on this kernel, or for one in the VM. This changes nothing."""
    if platform.system() != "Linux":
        return [Requirement("Linux", False, "This is not Linux.", "Run the testbed in a Linux VM.")]
    programs = {name: _program(name, package) for name, package in _PROGRAMS.items()}
    common = [_mininet(), *programs.values()]
    if vm:
        return [*common, *_vm(kernel)]
    can_try = all(programs[name].met for name in ("unshare", "ip", "tc"))
    return [*common, *(_kernel_features(qdisc) if can_try else ())]


def require(*, vm: bool, qdisc: str = "auto", kernel: Path | None = None) -> None:
    """Raise one error that names all that is missing."""
    missing = [r for r in requirements(vm=vm, qdisc=qdisc, kernel=kernel) if r.needed and not r.met]
    if missing:
        lines = (f"  {r.name}: {r.detail} {r.cure}" for r in missing)
        raise CoralQError("\n".join(["The testbed cannot run here.", *lines]))


def _mininet() -> Requirement:
    name = "mininet for Python"
    if not find_spec("mininet"):
        cure = "Run `pip install '.[emulation]'` in CoralQ's source folder."
        return Requirement(name, False, "It is not installed.", cure)
    return Requirement(name, True, "It is installed.")


def _program(name: str, package: str) -> Requirement:
    if path := find_program(name):
        return Requirement(name, True, f"It is {path}.")
    return Requirement(name, False, "It is not on the PATH.", f"Install the package {package}.")


def _kernel_features(qdisc: str) -> Iterator[Requirement]:
    if refusal := failure((*unshare_command(), "ip", "link", "set", "lo", "up")):
        cure = (
            "Allow user namespaces (the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone "
            f"and kernel.apparmor_restrict_unprivileged_userns), or run as root, or use {option('vm', True)}."
        )
        yield Requirement("namespaces", False, f"They cannot be made ({refusal}).", cure)
        return
    yield Requirement("namespaces", True, "They can be made.")
    present: set[str] = set()
    for name, (program, lines) in _FEATURES.items():
        lines = lines.format(qdisc="prio" if "sch_prio" in present else "htb")
        if failure((*unshare_command(), program, "-batch", "-"), lines + "\n") is None:
            present.add(name)
    chosen = f"sch_{qdisc}" if qdisc != "auto" else "sch_prio" if "sch_prio" in present else "sch_htb"
    for name in _FEATURES:
        needed = name == chosen or name not in ("sch_prio", "sch_htb")
        if name in present:
            yield Requirement(name, True, "The kernel has it.", needed=needed)
        else:
            detail = "The kernel lacks it." if needed else f"The kernel lacks it, so the bands use {chosen}."
            yield Requirement(name, False, detail, _MODULE_CURE.format(name), needed)


def _vm(root: Path | None) -> Iterator[Requirement]:
    if platform.machine() != "x86_64":
        yield Requirement("x86-64", False, "The VM needs an x86-64 machine.", f"Leave out {option('vm')}.")
        return
    yield _program(QEMU, "qemu-system-x86")
    busybox = _program("busybox", "busybox-static")
    if (path := find_program("busybox")) and b"/ld-" in Path(path).read_bytes()[:4096]:
        busybox = Requirement(
            "busybox", False, f"{path} needs libraries.", "Install the package busybox-static."
        )
    yield busybox
    try:
        kernel = find_kernel(root)
        kernel.modules(MODULES)
    except CoralQError as error:
        yield Requirement("guest kernel", False, str(error).removesuffix(f" {KERNEL_CURE}"), KERNEL_CURE)
    else:
        yield Requirement("guest kernel", True, f"It is {kernel.image}.")
    if kvm_is_open():
        yield Requirement("KVM", True, f"{KVM_DEVICE} is open to this user.", needed=False)
    else:
        detail = f"{KVM_DEVICE} is not open to this user, so times in the VM are not meaningful."
        yield Requirement(
            "KVM", False, detail, "Enable virtualisation, and join the group kvm.", needed=False
        )
