"""Measuring the testbed itself: whether it reaches its link rate, and whether its bands are strict."""

from dataclasses import dataclass

from coralq_emulation.policies import Policy
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.session import Session
from coralq_emulation.testbed.settings import STEP_S
from coralq_emulation.traces.model import Coflow, Trace

LEAST_EFFICIENCY = 0.85

_TRANSFER_S = 0.5
_DEADLINE_S = 60


@dataclass(frozen=True)
class Calibration:
    """`lone_link_share` is one transfer's payload over the link rate; headers leave it at most 0.956.

    `loaded_efficiency` is the ideal time over the real one, with every link busy in both directions.
    """

    lone_link_share: float
    loaded_efficiency: float

    @property
    def cpu_bound(self) -> bool:
        return self.loaded_efficiency < LEAST_EFFICIENCY


def calibrate(session: Session) -> Calibration:
    settings = session.settings
    size = _TRANSFER_S * settings.payload_bytes_per_s

    def seconds(senders: range) -> float:
        with_burst = (
            size + settings.burst_bytes
        )  # An idle link passes the burst at once, so it does not count.
        ring = (Coflow(host, 0, [host], [(host + 1) % settings.hosts], with_burst) for host in senders)
        run = session.replay(
            Trace(settings.hosts, ring),
            Policy("calibration", discipline="fair"),
            step_s=STEP_S,
            deadline_s=_DEADLINE_S * session.patience,
        )
        return float(run.cct_s.max())

    try:
        loaded_s, lone_s = seconds(range(settings.hosts)), seconds(range(1))
    except RunError as error:
        raise RunError(f"in the calibration, {error}") from None
    return Calibration(size / lone_s / settings.link_bytes_per_s, _TRANSFER_S / loaded_s)


def band_share(session: Session, queue: int, rival_queue: int, *, at_switch: bool) -> float:
    """The share of a link's payload rate that a flow in `queue` takes from a running one in `rival_queue`.

    They meet at the switch if they share a receiver, and else at their sender. This needs three hosts.
    """
    size = _TRANSFER_S * session.settings.payload_bytes_per_s
    rival, flow = (([1], [0]), ([2], [0])) if at_switch else (([0], [1]), ([0], [2]))
    run = session.replay(
        Trace(
            session.settings.hosts, [Coflow(1, 0, *rival, size / 2), Coflow(2, _TRANSFER_S / 5, *flow, size)]
        ),
        Policy("bands", discipline="fair"),
        step_s=STEP_S,
        deadline_s=_DEADLINE_S * session.patience,
        first_queues={1: rival_queue, 2: queue},
    )
    return float(_TRANSFER_S / run.cct_s[1])
