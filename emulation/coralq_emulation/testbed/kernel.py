"""A distribution's kernel package, installed or only unpacked, as the VM's kernel."""

import gzip
import lzma
import os
import re
import subprocess
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from coralq_common.errors import CoralQError, option

KERNEL_VARIABLE = "CORALQ_VM_KERNEL"
KERNEL_CURE = (
    "Unpack a kernel package, which needs no root: `apt-get download` the package that linux-image-amd64 "
    "depends on, and run `dpkg-deb --extract linux-image-*.deb DIR`. Then give "
    f"{option('kernel', 'DIR')}, or set {KERNEL_VARIABLE}."
)

_USUAL_ROOTS = (Path("/var/cache/coralq/kernel"), Path("/"))
_DEPENDS = re.compile(rb"\0depends=([\w,-]*)\0")


@dataclass(frozen=True)
class Kernel:
    image: Path
    modules_folder: Path

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """The named modules and what they need, in the order to load them. Built-in ones are left out.

        An unpacked package has no modules.dep, so the dependencies come from the modules themselves.
        """
        files = {_module_name(path.name): path for path in self.modules_folder.rglob("*.ko*")}
        listing = self.modules_folder / "modules.builtin"
        built_in = {_module_name(line) for line in listing.read_text().split()} if listing.exists() else set()
        ordered: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in ordered or name in built_in:
                return
            if name not in files:
                raise CoralQError(
                    f"{self.modules_folder}: the module {name} is missing. Use the distribution's full "
                    "kernel package; on Ubuntu, unpack linux-modules and linux-modules-extra there too."
                )
            content = _read_module(files[name])
            depends = _DEPENDS.search(content)
            for other in filter(None, depends[1].decode().split(",") if depends else ()):
                add(_module_name(other))
            ordered[name] = content

        for name in names:
            add(name)
        return ordered


def find_kernel(root: Path | None = None) -> Kernel:
    """The newest kernel under `root`, or under $CORALQ_VM_KERNEL, or in the usual places."""
    given = root or os.environ.get(KERNEL_VARIABLE)
    roots = (Path(given).absolute(),) if given else _USUAL_ROOTS
    for folder in roots:
        for image in sorted(folder.glob("boot/vmlinuz-*"), key=_version, reverse=True):
            release = image.name.removeprefix("vmlinuz-")
            for modules in (folder / "lib/modules" / release, folder / "usr/lib/modules" / release):
                if os.access(image, os.R_OK) and modules.is_dir():
                    return Kernel(image, modules)
    places = " or ".join(map(str, roots))
    raise CoralQError(f"{places}: there is no readable boot/vmlinuz-* with its lib/modules. {KERNEL_CURE}")


def _version(image: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", image.name)]


def _module_name(path: str) -> str:
    return path.rpartition("/")[2].partition(".ko")[0].replace("-", "_")


def _read_module(path: Path) -> bytes:
    try:
        if path.suffix == ".zst":
            return subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout
        content = path.read_bytes()
        if path.suffix == ".xz":
            return lzma.decompress(content)
        return gzip.decompress(content) if path.suffix == ".gz" else content
    except (OSError, EOFError, lzma.LZMAError, zlib.error, subprocess.CalledProcessError) as error:
        cure = "Install the package zstd." if path.suffix == ".zst" else "Unpack the kernel package again."
        raise CoralQError(f"{path}: cannot read it: {error}. {cure}") from error
