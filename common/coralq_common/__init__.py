"""What every other package needs: the error type, atomic files, kernel caching, durations and model cards."""

from coralq_common.errors import CoralQError

__all__ = ["CoralQError"]
