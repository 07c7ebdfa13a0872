"""Process 1 of the testbed's namespaces: build the network, then do the runs that the command asks for."""

import itertools
import json
import os
import platform
import sys
from pathlib import Path

from coralq_emulation.testbed.channel import Channel, RunError, exchange
from coralq_emulation.testbed.inside.coordinator import Coordinator, agent_messages
from coralq_emulation.testbed.inside.network import Network
from coralq_emulation.testbed.settings import Settings


def _serve(settings: Settings, outside: Channel) -> None:
    network = Network(settings)
    processes = network.start_agents()
    agents = [Channel(p.stdout.fileno(), p.stdin.fileno()) for p in processes if p.stdin and p.stdout]
    starting = len(agents)
    while starting and not outside.ended:
        exchange([outside, *agents], 60)
        starting -= sum("ready" in message for message in agent_messages(agents))
    before, numbers = network.counters(), itertools.count()
    outside.send({"kind": "ready", "qdisc": network.qdisc, "kernel": platform.release()})

    while not outside.ended:
        if not outside.inbox:
            exchange([outside], 60)
        elif (job := outside.inbox.popleft())["kind"] == "run":  # Or else it is the last run's late answer.
            result = Coordinator(job, settings, outside, agents, numbers).run()
            after = network.counters()
            counted = {key: [a - b for a, b in zip(after[key], before[key], strict=True)] for key in after}
            outside.send({"kind": "result", **result, **counted})
            before = after


def main() -> None:
    has_routes = len(Path("/proc/net/route").read_text().splitlines()) > 1
    if os.getpid() != 1 or has_routes:
        sys.exit(
            "This builds a network, so it runs only in namespaces of its own. Use `coralq coflow emulate`."
        )
    outside = Channel(os.dup(0), os.dup(1))
    os.dup2(2, 1)  # Nothing that Mininet prints may reach the channel.
    try:
        _serve(Settings(**json.loads(sys.argv[1])), outside)
    except RunError as error:
        outside.send({"kind": "failed", "reason": str(error)})
        while outside.unsent and not outside.ended:
            exchange([outside], 60)
        sys.exit(1)


if __name__ == "__main__":
    main()
