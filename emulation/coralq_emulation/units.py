"""Units. As in the coflow-benchmark format and in CoflowSim, 1 MB is 2**20 bytes."""

MB = 2**20

# The paper's fabric: 1 MB per 8 ms at every port, and new thresholds every 10 s.
PAPER_PORTS = 150
PAPER_LINK_BYTES_PER_S = 125.0 * MB
PAPER_STEP_S = 10.0

BYTES_PER_MBIT = 125_000
