"""The daemon's dealings with Slurm and PBS: modes, the hooks' socket, and following jobs."""
