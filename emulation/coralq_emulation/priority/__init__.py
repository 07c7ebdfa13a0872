"""The policy `learned`: a score for each coflow, lowest first, and how its weights are found."""
