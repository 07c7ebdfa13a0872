"""A Slurm site: its description, and how that is read from files."""

from coralq_backfill_sim.site.model import Site
from coralq_backfill_sim.site.reader import read_site

__all__ = ["Site", "read_site"]
