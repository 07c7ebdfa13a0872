"""Running the inside of the testbed in QEMU, on a distribution's kernel.

The guest has no network card and no disk. Its root is this machine's, read-only over 9p, so the same Python
runs there. The coordinator's pipe is a virtio serial port on QEMU's standard input and output.
"""

import os
import shlex
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from coralq_emulation.testbed.kernel import Kernel
from coralq_emulation.testbed.sandbox import UNSHARE, Launch, environment, find_program, inside_command
from coralq_emulation.testbed.settings import Settings

QEMU = "qemu-system-x86_64"
KVM_DEVICE = Path("/dev/kvm")
MODULES = (
    *("virtio_pci", "virtio_console", "9pnet_virtio", "9p"),
    *("veth", "bridge", "sch_tbf", "sch_prio", "sch_htb", "cls_u32"),
)

_EMULATION_PATIENCE = 8.0

_INIT = """\
#!/busybox sh
set -e
for module in {modules}; do /busybox insmod /$module.ko; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=262144 host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir /host/dev/pts
/busybox mount -t devpts devpts /host/dev/pts
until [ -e /host/dev/vport*p1 ]; do /busybox sleep 0.1; done
exec /busybox switch_root /host /usr/bin/env -i {environment} /bin/sh -c {script}
"""

# The shell is process 1. It waits for QEMU's end, because its own would print a panic over the real error.
_SCRIPT = """\
exec 3<>"$(echo /dev/vport*p1)"
{command} <&3 >&3 3>&-
printf '\\n{{"kind":"exit","code":%d}}\\n' $? >&3
exec sleep 10
"""


def kvm_is_open() -> bool:
    return os.access(KVM_DEVICE, os.R_OK | os.W_OK)


@contextmanager
def vm_launch(settings: Settings, kernel: Kernel, *, kvm: bool) -> Iterator[Launch]:
    # A file in memory leaves nothing behind, however the command ends.
    with os.fdopen(os.memfd_create("initramfs"), "wb") as initramfs:
        initramfs.write(_initramfs(settings, kernel))
        initramfs.flush()
        options = {
            "-accel": "kvm" if kvm else "tcg",
            "-cpu": "host" if kvm else "qemu64",
            "-smp": str(min(len(os.sched_getaffinity(0)), 8) if kvm else 1),
            "-m": str(768 + 32 * settings.hosts),
            "-display": "none",
            "-nic": "none",
            "-kernel": str(kernel.image),
            "-initrd": f"/proc/self/fd/{initramfs.fileno()}",
            "-append": "console=ttyS0 loglevel=1 panic=-1",
            "-virtfs": "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        }
        console = ("-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console")
        pipe = ("-chardev", "stdio,id=pipe,signal=off", "-device", "virtio-serial-pci")
        command = (
            *(QEMU, "-nodefaults", "-no-user-config", "-no-reboot"),
            *(word for option in options.items() for word in option),
            *(*console, *pipe, "-device", "virtserialport,chardev=pipe,nr=1"),
        )
        patience = 1.0 if kvm else _EMULATION_PATIENCE
        yield Launch(command, patience, files=(initramfs.fileno(),), ends_by_itself=False)


def _initramfs(settings: Settings, kernel: Kernel) -> bytes:
    modules = kernel.modules(MODULES)
    script = _SCRIPT.format(command=shlex.join((*UNSHARE, *inside_command(settings))))
    init = _INIT.format(
        modules=" ".join(modules),
        environment=shlex.join(f"{name}={value}" for name, value in environment().items()),
        script=shlex.quote(script),
    )
    files = {f"{name}.ko": content for name, content in modules.items()}
    busybox = Path(find_program("busybox") or "busybox").read_bytes()
    return _cpio({"host": None, "init": os.fsencode(init), "busybox": busybox, **files})


def _cpio(entries: Mapping[str, bytes | None]) -> bytes:
    """An archive in the kernel's `newc` format, in which all is executable. `None` makes a folder."""
    archive = bytearray()
    for inode, (name, content) in enumerate({**entries, "TRAILER!!!": b""}.items(), start=1):
        mode = 0o755 | (stat.S_IFDIR if content is None else stat.S_IFREG)
        owner, group, links, modified, devices, checksum = 0, 0, 1, 0, (0, 0, 0, 0), 0
        fields = (inode, mode, owner, group, links, modified, len(content or b""), *devices, len(name) + 1)
        header = "070701" + "".join(f"{value:08x}" for value in (*fields, checksum))
        for part in (f"{header}{name}\0".encode(), content or b""):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
