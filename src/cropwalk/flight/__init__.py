"""Placing a flight's photos on the ground, and each object in them once."""
