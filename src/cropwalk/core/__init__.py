"""Frozen types, errors and small utilities that every layer shares."""
