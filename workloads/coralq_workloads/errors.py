"""The error that users see."""


class CoralQError(Exception):
    """Bad input. The message names the file, the place, the cause and the cure.

    The command line prints it without a traceback and exits with 2.
    """
