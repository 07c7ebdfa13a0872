"""The `slurm` policy on the scheduler seam, written for reading. Priority, limits and placement are apart."""
