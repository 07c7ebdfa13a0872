"""A Slurm site: its description, and how that is read from files."""
