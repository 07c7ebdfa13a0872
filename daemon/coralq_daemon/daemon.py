"""Starting the daemon's parts in order, and stopping them in reverse."""

import gc
import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from coralq_daemon.access import credentials, require_protection
from coralq_daemon.core import Core
from coralq_daemon.logs import Problems, log
from coralq_daemon.metrics import serving_metrics
from coralq_daemon.scheduler.hook_socket import serving_hooks
from coralq_daemon.scheduler.pbs_follower import following_pbs
from coralq_daemon.scheduler.slurm_follower import following_slurm
from coralq_daemon.server import serving_grpc, serving_logins
from coralq_daemon.settings import Settings
from coralq_daemon.store import open_store
from coralq_daemon.systemd import announce_ready
from coralq_daemon.tasks import repeating

_FOLLOWERS = {"slurm": following_slurm, "pbs": following_pbs}
# A hook waits 50 ms, and its thread needs the interpreter's lock several times while a follower is busy.
_SWITCH_INTERVAL_S = 0.001
_CHECK_INTERVAL_S = 3600


@contextmanager
def running(settings: Settings) -> Iterator[Core]:
    """Run the daemon during the block. At its end, calls in progress are finished first."""
    for address in filter(None, [*settings.addresses, settings.public_listen, settings.metrics_listen]):
        require_protection(address, settings.tls)
    if settings.tls:
        credentials(settings.tls)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with ExitStack() as stack:
        enter = stack.enter_context
        state = settings.state or Path(enter(tempfile.TemporaryDirectory(prefix="coralq-state-")))
        store, problems = enter(open_store(state, despite_damage=True)), Problems()
        enter(repeating("check of the store", store.check_pages, _CHECK_INTERVAL_S, problems))
        stack.callback(store.stop_checking)
        core = Core(settings, store, problems)
        gc.freeze()  # Else each full collection walks the libraries' objects, for longer than a hook waits.
        where: dict[str, object] = {}
        if settings.metrics_listen:
            where["metrics"] = enter(serving_metrics(settings.metrics_listen, settings.tls, core.status))
        if settings.hook_path:
            enter(serving_hooks(core, settings.hook_path))
            where["hook_socket"] = settings.hook_path
        if settings.public_listen:
            (where["public"],) = enter(serving_grpc(core, [settings.public_listen], public=True))
        if settings.login_listen:
            where["login"] = enter(serving_logins(core, settings.login_listen, state))
        addresses = enter(serving_grpc(core, settings.addresses))
        if settings.scheduler in _FOLLOWERS:
            enter(_FOLLOWERS[settings.scheduler](core))
        enter(repeating("retention", core.site.expire, 2, core.problems))
        enter(repeating("sweep of lost jobs", core.site.forget_overdue, 3600, core.problems))
        enter(repeating("sweep of idle replays", core.replays.cancel_idle, 1, core.problems))
        enter(core.learner.running())
        if core.hints:
            stack.callback(core.hints.save)
            enter(repeating("preparation of hints", core.hints.keep_up, 5, core.problems))
        if settings.state is None:
            log("no_state", "The history will be lost at exit. Give --state DIR to keep it.", logging.WARNING)
        message = f"Serving {core.site.model.id} at {' and '.join(addresses)}"
        log("serving", message, logging.INFO, addresses=addresses, **where)
        announce_ready()
        yield core
        log("stopping", "Finishing the calls in progress.")
    log("stopped", "Stopped.")
