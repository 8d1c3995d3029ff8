"""Nearest-neighbour search: arrays in, positions and distances out."""
