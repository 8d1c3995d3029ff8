"""Models: arrays in, predictions out."""
