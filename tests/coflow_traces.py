"""Coflow traces for property-based tests."""

import numpy as np
from hypothesis import strategies as st

from coralq_emulation import Coflow, Trace


@st.composite
def traces(draw):
    """Crowded little traces, with repeated ports, missing flows, equal flows and equal arrival times."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    ports, coflows = draw(st.integers(1, 6)), []
    for number in range(draw(st.integers(1, 7))):
        mappers, reducers = (random.integers(ports, size=random.integers(1, 6)) for _ in range(2))
        columns = mappers.size if draw(st.booleans()) else 1
        sizes = 10 ** random.uniform(4, 6.3, (reducers.size, columns))
        sizes.flat[1:] *= random.random(sizes.size - 1) > 0.15
        arrival_s = draw(st.sampled_from([0, 1, random.uniform(0, 6)]))
        coflows.append(Coflow(number, arrival_s, mappers, reducers, sizes))
    return Trace(ports, coflows)
