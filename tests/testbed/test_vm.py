"""The VM, always under software emulation."""

import json
import lzma
import os
import re

import pytest
from typer.testing import CliRunner

from coralq_cli.coflow.app import app
from coralq_common.errors import CoralQError
from coralq_emulation import Coflow
from coralq_emulation.testbed import vm
from coralq_emulation.testbed.kernel import find_kernel


def test_a_small_run_on_the_real_prio_qdisc(qemu, emulate, trace_file):
    trace = trace_file(2, Coflow(1, 0, [0], [1], 900_000), Coflow(2, 0.1, [0], [1], 20_000))
    flags = ("--policy", "mdrl", "--thresholds", "200kB,500kB", "--repeats", 1, "--link-mbit", 3)
    emulation = emulate(trace, "--vm", "--no-kvm", *flags)
    result = emulation.finish()

    assert (result["status"], result["vm"], result["qdisc"]) == ("ok", "tcg", "prio")
    assert result["kernel"] in find_kernel().image.name
    assert "not meaningful" in emulation.stderr and any("not meaningful" in n for n in result["notes"])
    mdrl, static = (run["repeats"][0] for run in result["runs"])
    assert mdrl["received_bytes"] == static["received_bytes"] == 920_000
    assert mdrl["threshold_changes"] and mdrl["missed_steps"] == 0
    for counters in (static["host_band_bytes"], static["switch_band_bytes"]):
        assert [size > 0 for size in counters] == [True] * 4 + [False] * 7


def test_kvm_falls_back_to_slow_links_and_the_guests_exit_code_comes_back(qemu, tmp_path, monkeypatch):
    """A wrapper refuses KVM, as a broken one would. The emulated guest then runs a command that fails."""
    wrapper = tmp_path / vm.QEMU
    real = vm.find_program(vm.QEMU)
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *"-accel kvm"*) echo no KVM >&2; exit 1;; esac\nexec {real} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(vm, "inside_command", lambda settings: ("sh", "-c", "echo it broke >&2; exit 7"))
    monkeypatch.setattr(vm, "kvm_is_open", lambda: True)

    done = CliRunner().invoke(app, ["emulate", "--vm", "--policy", "fair", "--json"], catch_exceptions=False)
    result = json.loads(done.stdout)
    assert done.exit_code == 1 and re.search(r"exit code 7 .*it broke", result["error"])
    assert "no KVM" in done.stderr and "not meaningful" in done.stderr
    assert result["link_mbit_per_s"] == 5


def test_the_newest_kernel_is_found_and_its_modules_are_ordered(tmp_path):
    (tmp_path / "boot").mkdir()
    for release in ("6.9.0", "6.12.0"):
        (tmp_path / "boot" / f"vmlinuz-{release}").touch()
        (tmp_path / "usr/lib/modules" / release).mkdir(parents=True)
    folder = tmp_path / "usr/lib/modules/6.12.0"
    (folder / "modules.builtin").write_text("kernel/net/built-in.ko\n")
    (folder / "top.ko.xz").write_bytes(lzma.compress(b"\0depends=a-base,built_in\0"))
    (folder / "a-base.ko").write_bytes(b"\0depends=\0")
    (folder / "cut.ko.xz").write_bytes(lzma.compress(b"module")[:20])

    kernel = find_kernel(tmp_path)
    assert list(kernel.modules(["top", "a_base", "built_in"])) == ["a_base", "top"]
    with pytest.raises(CoralQError, match="the module veth is missing"):
        kernel.modules(["veth"])
    with pytest.raises(CoralQError, match=r"cut\.ko\.xz: cannot read it"):
        kernel.modules(["cut"])
