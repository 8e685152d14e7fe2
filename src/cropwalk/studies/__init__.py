"""The papers' comparisons, as tables of settings over `train` and `evaluate`."""
