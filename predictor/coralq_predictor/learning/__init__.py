"""Learning as a site runs. The daemon and the replay share `schedule`, and `review`, which needs torch."""
