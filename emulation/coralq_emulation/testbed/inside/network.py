"""The Mininet network: hosts on one Linux bridge, with the priority bands on both ends of every link.

Nothing here cleans up. Mininet's own clean-up kills by name, and the namespaces make it needless.
"""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from types import ModuleType
from typing import Any

from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.inside import bands
from coralq_emulation.testbed.settings import FRAME_BYTES, Settings

_FORWARDING_S = 30
_BATCH_S = 0.0005


class Network:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        net = _empty_mininet()
        self._switch = net.addSwitch("s1")
        self._hosts = [net.addHost(f"h{number}") for number in range(settings.hosts)]
        links = [net.addLink(host, self._switch) for host in self._hosts]
        net.start()

        self.qdisc = self._choose_qdisc()
        for link in links:
            for end in (link.intf1, link.intf2):
                _run(end.node, "tc -batch -", bands.tree(end.name, settings, self.qdisc))
        # TCP gives each flow a few batches in the host's queue, and an old flow's batches grow to 44 packets.
        # Without this limit, short flows get half their fair share.
        batch = max(1, int(_BATCH_S * settings.link_bytes_per_s / FRAME_BYTES))
        for host in self._hosts:
            # The kernel's table of learned neighbours is host-wide, and overflows at 32 hosts.
            neighbours = [
                f"neighbour add {other.IP()} lladdr {other.MAC()} dev {host.defaultIntf()} nud permanent"
                for other in self._hosts
                if other is not host
            ]
            _run(host, "ip -batch -", [*neighbours, f"link set {host.defaultIntf()} gso_max_segs {batch}"])
        self._wait_for_forwarding()

    def start_agents(self) -> list[subprocess.Popen[bytes]]:
        plan = json.dumps({"settings": asdict(self._settings), "addresses": [h.IP() for h in self._hosts]})
        command = [sys.executable, "-P", "-m", f"{__package__}.agent", plan]
        return [
            host.popen([*command, str(number)], stdin=subprocess.PIPE, stderr=None)
            for number, host in enumerate(self._hosts)
        ]

    def counters(self) -> dict[str, list[int]]:
        """tc's totals so far: each band's bytes on the hosts and on the switch, and the drops of both."""
        *hosts, switch = (
            bands.read_counters(_run(node, "tc -s -j qdisc show")) for node in (*self._hosts, self._switch)
        )
        return {
            "host_bytes": [sum(band) for band in zip(*(sent for sent, _ in hosts), strict=True)],
            "switch_bytes": switch[0],
            "dropped_packets": [sum(dropped for _, dropped in (*hosts, switch))],
        }

    def _choose_qdisc(self) -> str:
        if self._settings.qdisc == "htb":
            return "htb"
        try:
            _run(self._switch, "tc qdisc add dev lo root prio")
        except RunError:
            if self._settings.qdisc == "prio":
                raise
            return "htb"
        return "prio"

    def _wait_for_forwarding(self) -> None:
        """A bridge's port can stay disabled for a second after it comes up."""
        deadline = time.monotonic() + _FORWARDING_S
        while True:
            ports = json.loads(_run(self._switch, "ip -d -j link show master s1"))
            states = [port["linkinfo"]["info_slave_data"]["state"] for port in ports if port]
            if states == ["forwarding"] * len(self._hosts):
                return
            if time.monotonic() > deadline:
                raise RunError(
                    f"the switch does not forward: its ports are {', '.join(states) or 'missing'}."
                )
            time.sleep(0.05)


def _empty_mininet() -> Any:
    # Mininet imports this for Open vSwitch alone. Python 3.12 lacks it, and before that it loads setuptools.
    unused = ModuleType("distutils.version")
    vars(unused)["StrictVersion"] = None
    sys.modules[unused.__name__] = unused
    from mininet.net import Mininet
    from mininet.nodelib import LinuxBridge

    Mininet.inited = True  # Or else it raises limits by host-wide sysctls, and leaves them so.
    LinuxBridge.isSetup = True  # Its check needs sysctl, for a firewall that this namespace lacks.
    return Mininet(switch=LinuxBridge, controller=None, autoSetMacs=True)


def _run(node: Any, command: str, lines: list[str] | None = None) -> str:
    process = node.popen(command.split(), stdin=subprocess.PIPE, text=True)
    output, errors = process.communicate("".join(f"{line}\n" for line in lines or []))
    if process.returncode:
        raise RunError(f"`{command}` failed on {node.name}: {' '.join(errors.split())}")
    return str(output)
