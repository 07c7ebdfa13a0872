"""Kernels that share the ports' free capacity among the flows of a group of coflows.

Both ways of sharing find a *level* for each port, and give each flow the lower of its two ports' levels.
While a level is UNBOUNDED, the port is *open*.
"""

from coralq_emulation.simulator.compiling import kernel
from coralq_emulation.simulator.flows import active_coflows, ports_of, row_of
from coralq_emulation.simulator.state import DUST_SHARE, UNBOUNDED, Floats, Integers, Side, State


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
    send, receive = state.send, state.receive
    if not _count_flows(state, group):
        return
    _close_ports(send, _list_wanted(send, group), UNBOUNDED)
    _close_ports(receive, _list_wanted(receive, group), UNBOUNDED)
    for coflow in group:
        _apply_levels(state, coflow)


@kernel
def share_max_min(state: State, group: Integers) -> None:
    """Raise all rates together, and close each port at the level that fills it.

    Closing ports only raises the shares on the other side. So one round can close every port of one side
    whose share is within the other side's lowest, and a few rounds usually do.
    """
    send, receive = state.send, state.receive
    if not _count_flows(state, group):
        return
    senders, receivers = _list_wanted(send, group), _list_wanted(receive, group)
    while senders > 0 and receivers > 0:
        lowest_send, lowest_receive = _lowest_share(send, senders), _lowest_share(receive, receivers)
        if lowest_receive <= lowest_send:
            listed, receivers = receivers, _close_ports(receive, receivers, lowest_send)
            if receivers > 0:
                _charge_senders(state, group)
                _forget_closed(receive, receivers, listed)
        else:
            listed, senders = senders, _close_ports(send, senders, lowest_receive)
            if senders > 0:
                _charge_receivers(state, group)
                _forget_closed(send, senders, listed)
    for coflow in group:
        _apply_levels(state, coflow)


@kernel
def _open_ports(side: Side, group: Integers, dust: float) -> bool:
    """Open the group's ports that have capacity left, and return whether there are any."""
    any_open = False
    for coflow in group:
        for port in ports_of(side, coflow):
            is_open = side.free[port] > dust
            side.load[port] = 0.0
            side.level[port] = UNBOUNDED if is_open else 0.0
            any_open |= is_open
    return any_open


@kernel
def _count_flows(state: State, group: Integers) -> bool:
    """Count at each port the unfinished flows between open ports, and return whether there are any."""
    send, receive, flows = state.send, state.receive, state.flows
    dust = DUST_SHARE * state.capacity
    if not (_open_ports(receive, group, dust) and _open_ports(send, group, dust)):
        return False
    any_flow = False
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
            any_flow |= receive.load[port] > 0
        for mapper in range(senders.size):
            send.load[senders[mapper]] += by_mapper[mapper] + full_rows * is_open[mapper]
    return any_flow


@kernel
def _count_row(remaining: Floats, is_open: Floats, by_mapper: Floats) -> float:
    total = 0.0
    for mapper in range(remaining.size):
        counts = is_open[mapper] * (remaining[mapper] > 0)
        by_mapper[mapper] += counts
        total += counts
    return total


@kernel
def _list_wanted(side: Side, group: Integers) -> int:
    """Put the group's ports that have flows to serve in `wanted`, once each, and return how many they are."""
    count = 0
    for coflow in group:
        for port in ports_of(side, coflow):
            if side.load[port] > 0 and not side.is_listed[port]:
                side.is_listed[port] = True
                side.spare[port] = side.free[port]
                side.wanted[count] = port
                count += 1
    for position in range(count):
        side.is_listed[side.wanted[position]] = False
    return count


@kernel
def _lowest_share(side: Side, count: int) -> float:
    lowest = UNBOUNDED
    for position in range(count):
        port = side.wanted[position]
        if side.load[port] > 0:
            lowest = min(lowest, side.spare[port] / side.load[port])
    return lowest


@kernel
def _close_ports(side: Side, count: int, limit: float) -> int:
    """Close the ports whose share is within `limit`. Move those still wanted to the front, and count them.

    A closed port keeps its load until the other side has been charged for its flows.
    """
    still_open = 0
    for position in range(count):
        port = side.wanted[position]
        if side.load[port] > 0:
            share = side.spare[port] / side.load[port]
            if share <= limit * (1 + 1e-12):
                side.level[port] = share
            else:
                side.wanted[position], side.wanted[still_open] = side.wanted[still_open], port
                still_open += 1
    return still_open


@kernel
def _just_closed(side: Side, port: int) -> bool:
    return bool((side.level[port] < UNBOUNDED) & (side.load[port] > 0))


@kernel
def _forget_closed(side: Side, still_open: int, listed: int) -> None:
    for position in range(still_open, listed):
        side.load[side.wanted[position]] = 0.0


@kernel
def _charge_senders(state: State, group: Integers) -> None:
    """Take the flows into the receivers that just closed out of their open senders' shares."""
    send, receive, flows = state.send, state.receive, state.flows
    fixed_flows, fixed_rate = flows.mapper_input, flows.mapper_total
    for coflow in group:
        senders = ports_of(send, coflow)
        rows, full_rows, full_rate = 0, 0.0, 0.0  # A full row charges every sender alike.
        for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
            port = receive.port[reducer]
            if not _just_closed(receive, port) or flows.live[reducer] == 0:
                continue
            if rows == 0:
                for mapper in range(senders.size):
                    fixed_flows[mapper] = fixed_rate[mapper] = 0.0
            rows += 1
            if flows.live[reducer] == senders.size:
                full_rows += 1
                full_rate += receive.level[port]
            else:
                remaining = row_of(flows.remaining, flows.row, reducer)
                _charge_row(remaining, receive.level[port], fixed_flows, fixed_rate)
        if rows > 0:
            for mapper in range(senders.size):
                if send.level[senders[mapper]] == UNBOUNDED:
                    send.load[senders[mapper]] -= fixed_flows[mapper] + full_rows
                    send.spare[senders[mapper]] -= fixed_rate[mapper] + full_rate


@kernel
def _charge_row(remaining: Floats, level: float, fixed_flows: Floats, fixed_rate: Floats) -> None:
    for mapper in range(remaining.size):
        fixed_flows[mapper] += 1.0 if remaining[mapper] > 0 else 0.0
        fixed_rate[mapper] += level if remaining[mapper] > 0 else 0.0


@kernel
def _charge_receivers(state: State, group: Integers) -> None:
    """Take the flows from the senders that just closed out of their open receivers' shares."""
    send, receive, flows = state.send, state.receive, state.flows
    is_fixed, levels = flows.mapper_input, flows.mapper_total
    for coflow in group:
        senders, fixed_mappers, full_rate = ports_of(send, coflow), 0.0, 0.0
        for mapper in range(senders.size):
            is_fixed[mapper] = 1.0 if _just_closed(send, senders[mapper]) else 0.0
            levels[mapper] = send.level[senders[mapper]]
            fixed_mappers += is_fixed[mapper]
            full_rate += is_fixed[mapper] * levels[mapper]
        if fixed_mappers == 0:
            continue
        for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
            port = receive.port[reducer]
            if receive.level[port] < UNBOUNDED or flows.live[reducer] == 0:
                continue
            if flows.live[reducer] == senders.size:
                receive.load[port] -= fixed_mappers
                receive.spare[port] -= full_rate
            else:
                remaining = row_of(flows.remaining, flows.row, reducer)
                fixed_flows = fixed_rate = 0.0
                for mapper in range(remaining.size):
                    counts = is_fixed[mapper] * (remaining[mapper] > 0)
                    fixed_flows += counts
                    fixed_rate += counts * levels[mapper]
                receive.load[port] -= fixed_flows
                receive.spare[port] -= fixed_rate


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
