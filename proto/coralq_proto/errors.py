"""The client's one error."""

import grpc


class DaemonError(Exception):
    """A call to the daemon failed. `code` is gRPC's status, such as `grpc.StatusCode.UNAVAILABLE`."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message)
        self.code = code
