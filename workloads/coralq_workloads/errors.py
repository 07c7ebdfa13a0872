"""Where programs first found the error type. It lives in `coralq_common`."""

from coralq_common.errors import CoralQError, MissingExtraError

__all__ = ["CoralQError", "MissingExtraError"]
