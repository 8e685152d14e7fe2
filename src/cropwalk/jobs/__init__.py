"""Whole jobs, built from the verbs."""
