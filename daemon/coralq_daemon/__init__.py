"""The gRPC daemon. Its contract is `coralq.v1`; its Python names are not public."""
