"""The mode in force, which followers set and hooks read."""

import threading
from collections.abc import Mapping

from coralq_daemon import metrics
from coralq_daemon.logs import Problems, log
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster, Policy
from coralq_daemon.settings import Settings


class Control:
    """Until a follower has checked the cluster, the mode is advisory."""

    def __init__(self, settings: Settings, problems: Problems) -> None:
        self._settings, self._problems = settings, problems
        self.policy = Policy(comments=settings.admin_comment)
        self.soft_limits: Mapping[int, Mark] = {}  # By job id, where no comment shows them.
        self.paused = False
        self.followed_at: float | None = None  # By time.monotonic().
        self.changing_job = threading.Lock()
        self.wake = threading.Event()  # Set to bring the follower's next pass forward.

    def adopt(self, cluster: Cluster, why_unsafe: str | None) -> Policy:
        """Put the configured mode in force, or fall back, loudly, if there is a reason."""
        settings = self._settings
        wanted, before = settings.mode, self.policy.mode
        mode = "advisory" if why_unsafe else wanted
        only = frozenset(settings.partitions)
        self.policy = Policy(
            mode,
            settings.window,
            only,
            cluster,
            settings.admin_comment,
            settings.factor,
            settings.rank_by == "request",
        )
        problem = (
            f"Mode {wanted} is refused, so the mode is advisory. {why_unsafe}" if mode != wanted else None
        )
        if self._problems.set("mode", problem) and problem:
            metrics.FALLBACKS.labels("mode").inc()
        if mode != before:
            log("mode", f"The mode is now {mode}.", mode=mode)
        return self.policy

    def pause(self) -> None:
        """Once this returns, the daemon changes no more jobs."""
        self.paused = True
        with self.changing_job:
            pass
