"""The largest values that a job can have. Beyond them a value stands for unknown or unlimited."""

MAX_DURATION_S = 2**31 - 2
MAX_TIME_S = 1e11
MAX_PROCESSORS = 2**31 - 1
