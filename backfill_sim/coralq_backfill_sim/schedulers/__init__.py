"""The schedulers of a pool of processors, written for reading. The kernel gives the same starts, faster."""
