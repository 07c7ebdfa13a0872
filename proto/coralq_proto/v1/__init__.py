"""The `coralq.v1` contract and the stubs generated from it."""
