"""Kernels that share the ports' free capacity among the flows of a group of coflows.

Both ways of sharing find a *level* for each port, and give each flow the lower of its two ports' levels.
While a level is UNBOUNDED, the port is *open*.
"""

from coralq_emulation.simulator.flows import active_coflows, ports_of, row_of
from coralq_emulation.simulator.state import DUST_SHARE, UNBOUNDED, Floats, Integers, Side, State, kernel


@kernel
def release_ports(state: State) -> None:
    """Start a plan: every port is free, and no flow has a rate."""
    for coflow in active_coflows(state):
        for port in ports_of(state.send, coflow):
            state.send.free[port] = state.capacity
        for reducer in range(state.receive.first[coflow], state.receive.first[coflow + 1]):
            state.receive.free[state.receive.port[reducer]] = state.capacity
            state.flows.moving[reducer] = False
        state.coflows.rate[coflow] = 0.0


@kernel
def share_equally(state: State, group: Integers) -> None:
    """CoflowSim's single pass: each port splits evenly, and what a flow cannot use is not handed on."""
    _count_flows(state, group)
    _close_ports(state.send, group, UNBOUNDED)
    _close_ports(state.receive, group, UNBOUNDED)
    for coflow in group:
        _apply_levels(state, coflow)


@kernel
def share_max_min(state: State, group: Integers) -> None:
    """Raise all rates together, and close each port at the level that fills it.

    Closing ports only raises the shares on the other side. So one round can close every port of one side
    whose share is within the other side's lowest, and a few rounds usually do.
    """
    send, receive = state.send, state.receive
    _count_flows(state, group)
    while True:
        lowest_send, lowest_receive = _lowest_share(send, group), _lowest_share(receive, group)
        if lowest_send == UNBOUNDED:
            break
        if lowest_receive <= lowest_send:
            if _close_ports(receive, group, lowest_send) == 0:
                break
            _charge_senders(state, group)
        else:
            if _close_ports(send, group, lowest_receive) == 0:
                break
            _charge_receivers(state, group)
    for coflow in group:
        _apply_levels(state, coflow)


@kernel
def _open_ports(side: Side, group: Integers, dust: float) -> None:
    for coflow in group:
        for port in ports_of(side, coflow):
            side.spare[port] = side.free[port]
            side.load[port] = 0.0
            side.level[port] = UNBOUNDED if side.free[port] > dust else 0.0


@kernel
def _count_flows(state: State, group: Integers) -> None:
    """Open the ports that have capacity left, and count at each the unfinished flows between open ports."""
    send, receive, flows = state.send, state.receive, state.flows
    _open_ports(send, group, DUST_SHARE * state.capacity)
    _open_ports(receive, group, DUST_SHARE * state.capacity)
    for coflow in group:
        senders = ports_of(send, coflow)
        is_open, by_mapper = flows.mapper_input[: senders.size], flows.mapper_total[: senders.size]
        open_mappers, full_rows = 0.0, 0
        for mapper in range(senders.size):
            is_open[mapper] = 1.0 if send.level[senders[mapper]] > 0 else 0.0
            open_mappers += is_open[mapper]
            by_mapper[mapper] = 0.0
        for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
            port = receive.port[reducer]
            if flows.live[reducer] == 0 or receive.level[port] == 0 or open_mappers == 0:
                continue
            if flows.live[reducer] == senders.size:
                receive.load[port] += open_mappers
                full_rows += 1
            else:
                receive.load[port] += _count_row(
                    row_of(flows.remaining, flows.row, reducer), is_open, by_mapper
                )
        for mapper in range(senders.size):
            send.load[senders[mapper]] += by_mapper[mapper] + full_rows * is_open[mapper]


@kernel
def _count_row(remaining: Floats, is_open: Floats, by_mapper: Floats) -> float:
    total = 0.0
    for mapper in range(remaining.size):
        counts = is_open[mapper] * (remaining[mapper] > 0)
        by_mapper[mapper] += counts
        total += counts
    return total


@kernel
def _lowest_share(side: Side, group: Integers) -> float:
    lowest = UNBOUNDED
    for coflow in group:
        for port in ports_of(side, coflow):
            if side.level[port] == UNBOUNDED and side.load[port] > 0:
                lowest = min(lowest, side.spare[port] / side.load[port])
    return lowest


@kernel
def _close_ports(side: Side, group: Integers, limit: float) -> int:
    """Close the ports whose share is within `limit`, and return how many endpoints with flows stay open.

    A closed port keeps its load until the other side has been charged for its flows.
    """
    still_open = 0
    for coflow in group:
        for port in ports_of(side, coflow):
            if side.level[port] == UNBOUNDED and side.load[port] > 0:
                share = side.spare[port] / side.load[port]
                if share <= limit * (1 + 1e-12):
                    side.level[port] = share
                else:
                    still_open += 1
    return still_open


@kernel
def _just_closed(side: Side, port: int) -> bool:
    return bool(side.level[port] < UNBOUNDED and side.load[port] > 0)


@kernel
def _forget_closed(side: Side, group: Integers) -> None:
    for coflow in group:
        for port in ports_of(side, coflow):
            if side.level[port] < UNBOUNDED:
                side.load[port] = 0.0


@kernel
def _charge_senders(state: State, group: Integers) -> None:
    """Take the flows into the receivers that just closed out of their open senders' shares."""
    send, receive, flows = state.send, state.receive, state.flows
    for coflow in group:
        senders = ports_of(send, coflow)
        fixed_flows, fixed_rate = flows.mapper_input[: senders.size], flows.mapper_total[: senders.size]
        fixed_flows[:] = 0.0
        fixed_rate[:] = 0.0
        for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
            if flows.live[reducer] > 0 and _just_closed(receive, receive.port[reducer]):
                remaining = row_of(flows.remaining, flows.row, reducer)
                level = receive.level[receive.port[reducer]]
                for mapper in range(senders.size):
                    fixed_flows[mapper] += 1.0 if remaining[mapper] > 0 else 0.0
                    fixed_rate[mapper] += level if remaining[mapper] > 0 else 0.0
        for mapper in range(senders.size):
            if send.level[senders[mapper]] == UNBOUNDED:
                send.load[senders[mapper]] -= fixed_flows[mapper]
                send.spare[senders[mapper]] -= fixed_rate[mapper]
    _forget_closed(receive, group)


@kernel
def _charge_receivers(state: State, group: Integers) -> None:
    """Take the flows from the senders that just closed out of their open receivers' shares."""
    send, receive, flows = state.send, state.receive, state.flows
    for coflow in group:
        senders = ports_of(send, coflow)
        for mapper in range(senders.size):
            if not _just_closed(send, senders[mapper]):
                continue
            level = send.level[senders[mapper]]
            for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
                port = receive.port[reducer]
                if receive.level[port] == UNBOUNDED and flows.remaining[flows.row[reducer] + mapper] > 0:
                    receive.load[port] -= 1
                    receive.spare[port] -= level
    _forget_closed(send, group)


@kernel
def _apply_levels(state: State, coflow: int) -> None:
    """Give each flow the lower of its two levels, and take that from its ports."""
    send, receive, flows = state.send, state.receive, state.flows
    senders = ports_of(send, coflow)
    levels, used = flows.mapper_input[: senders.size], flows.mapper_total[: senders.size]
    highest = 0.0
    for mapper in range(senders.size):
        levels[mapper] = send.level[senders[mapper]]
        highest = max(highest, levels[mapper])
        used[mapper] = 0.0
    for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
        port = receive.port[reducer]
        if flows.live[reducer] > 0 and receive.level[port] > 0 and highest > 0:
            remaining, rate = (
                row_of(flows.remaining, flows.row, reducer),
                row_of(flows.rate, flows.row, reducer),
            )
            total = _apply_row(remaining, rate, receive.level[port], levels, used)
            flows.moving[reducer] = total > 0
            receive.free[port] -= total
            state.coflows.rate[coflow] += total
    for mapper in range(senders.size):
        send.free[senders[mapper]] -= used[mapper]


@kernel
def _apply_row(remaining: Floats, rate: Floats, row_level: float, levels: Floats, used: Floats) -> float:
    total = 0.0
    for mapper in range(remaining.size):
        level = levels[mapper] if levels[mapper] < row_level else row_level
        level = level if remaining[mapper] > 0 else 0.0
        rate[mapper] = level
        used[mapper] += level
        total += level
    return total
