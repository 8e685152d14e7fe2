"""Torch modules, one file for each architecture, and their pretrained weights."""
