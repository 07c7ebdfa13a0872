"""M-DRL: an actor network that chooses the thresholds, and how it is trained."""
