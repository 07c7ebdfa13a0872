"""pyslurm's two exceptions."""


class PyslurmError(Exception):
    """The base of this package's errors."""


class RPCError(PyslurmError):
    """A Slurm command was missing, failed or timed out, or its output could not be read.

    `errno` is the command's exit status, or -1. It is not one of libslurm's error numbers.
    """

    def __init__(self, errno: int = -1, msg: str | None = None) -> None:
        super().__init__(errno, msg)
        self.errno = errno
        self.msg = msg or "Slurm reported an error."

    def __str__(self) -> str:
        return self.msg
