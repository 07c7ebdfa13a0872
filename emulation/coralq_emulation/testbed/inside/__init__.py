"""What runs in the testbed's namespaces. It imports no numpy, which is slow to load in an emulated VM."""
