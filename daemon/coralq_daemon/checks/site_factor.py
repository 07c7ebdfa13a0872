"""Whether priority mode's site factor is large enough to matter beside the site's own weights."""

from coralq_backfill_sim.modes import SiteFactor
from coralq_daemon.checks import Check
from coralq_daemon.scheduler.modes import Cluster, largest_points
from coralq_daemon.settings import Settings

# These set apart the jobs of one partition and QOS. The weights of those two are a site's deliberate tiers.
_RIVALS = ("Fairshare", "JobSize", "Assoc")
_LEAST_SHARE = 0.25


def check(cluster: Cluster, settings: Settings) -> Check:
    points = largest_points(settings.window, cluster, settings.factor)
    # A window is a stated share of ageing, so its size beside that weight is the site's own choice.
    rival = max([*_RIVALS, "Age"] if settings.factor else _RIVALS, key=cluster.weight)
    weight, detail = cluster.weight(rival), f"A job can gain up to {points:,.0f} points"
    detail += f", beside PriorityWeight{rival}={weight:,}." if weight else "."
    if points >= _LEAST_SHARE * weight:
        return Check("site factor", "ok", detail)
    strength = SiteFactor().strength * max(weight / max(cluster.factor_scale, 1), 1)
    cure = f"Set strength = {float(f'{strength:.2g}'):g}"
    cure += ", and remove `window`" * ("window" in settings.model_fields_set)
    cure += ". `coralq tune LOG --site PATH` shows what that would change."
    detail += " That is too little to matter."
    return Check("site factor", "warn" if settings.mode == "priority" else "skip", detail, cure)
