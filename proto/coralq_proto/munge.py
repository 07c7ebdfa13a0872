"""MUNGE credentials, through the libmunge that Slurm's own commands use."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_SOCKET, _UID_RESTRICTION = 8, 9  # munge_opt_t
_NO_MUNGED = 6  # munge_err_t's EMUNGE_SOCKET


class MungeUnavailable(Exception):
    """This machine has no libmunge, or its munged does not answer."""


class CredentialRefused(Exception):
    """munged found the credential malformed, forged, expired, used before, or not for this reader."""


def encode(payload: bytes, reader_id: int, socket: str = "") -> str:
    """Vouch for this process's user, in a credential that only the user `reader_id` can open."""
    credential = ctypes.c_char_p()
    with _context(socket) as context:
        _check(context, _library().munge_ctx_set(context, _UID_RESTRICTION, ctypes.c_uint32(reader_id)))
        _check(context, _library().munge_encode(ctypes.byref(credential), context, payload, len(payload)))
    text = (credential.value or b"").decode("ascii")
    _library().free(credential)
    return text


def decode(credential: str, socket: str = "") -> tuple[int, bytes]:
    """Return the id of the user who made a credential, and its payload. munged opens each only once."""
    payload, size, user_id = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_uint32()
    results = (ctypes.byref(payload), ctypes.byref(size), ctypes.byref(user_id), None)
    with _context(socket) as context:
        try:
            _check(context, _library().munge_decode(credential.encode(), context, *results))
            return user_id.value, ctypes.string_at(payload, size.value)
        finally:
            _library().free(payload)  # An expired or replayed credential gives one too.


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libmunge.so.2")
    except OSError as error:
        raise MungeUnavailable("libmunge.so.2 is not installed") from error
    library.munge_ctx_create.restype = ctypes.c_void_p
    library.munge_ctx_strerror.restype = ctypes.c_char_p
    library.munge_ctx_set.argtypes = (ctypes.c_void_p, ctypes.c_int)  # The rest is variadic.
    return library


@contextmanager
def _context(socket: str) -> Iterator[ctypes.c_void_p]:
    context = ctypes.c_void_p(_library().munge_ctx_create())
    try:
        if socket:
            _check(context, _library().munge_ctx_set(context, _SOCKET, socket.encode()))
        yield context
    finally:
        _library().munge_ctx_destroy(context)


def _check(context: ctypes.c_void_p, code: int) -> None:
    if code:
        kind = MungeUnavailable if code == _NO_MUNGED else CredentialRefused
        raise kind(_library().munge_ctx_strerror(context).decode(errors="replace"))
