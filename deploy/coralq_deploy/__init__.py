"""What a site installs beside the daemon, and a private Slurm cluster to try it on."""
