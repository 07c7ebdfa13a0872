"""The `coralq` command. Its flags and JSON keys are public; its Python names are not."""
