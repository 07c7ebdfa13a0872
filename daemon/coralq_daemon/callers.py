"""Whose jobs a caller may see."""

from collections.abc import Callable
from typing import NamedTuple

import grpc

from coralq_daemon.refusals import refuse


class Caller(NamedTuple):
    """The other end of one call. `user` is empty where the connection does not tell, as on a Unix socket."""

    context: grpc.ServicerContext
    user: str
    admin: bool

    def may_see(self, owner: str) -> bool:
        return self.admin or (owner == self.user != "")

    def asks_about(self, user: str) -> str:
        """Return `user`, or the caller for an empty one. Refuse the call unless they may see that user."""
        if not (self.user or self.admin):
            refuse(
                self.context,
                grpc.StatusCode.UNAUTHENTICATED,
                "This address does not tell the daemon who you are. On a login node, give no --server and "
                "unset $CORALQ_SERVER.",
            )
        if not self.may_see(user or self.user):
            refuse(
                self.context,
                grpc.StatusCode.PERMISSION_DENIED,
                f"You are {self.user}, and may see only your own jobs.",
            )
        return user or self.user


# Call it once in a call, and first: a MUNGE credential can be opened only once.
Identify = Callable[[grpc.ServicerContext], Caller]
