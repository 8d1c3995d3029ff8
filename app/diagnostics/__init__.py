"""Whether distance still means anything: arrays in, measures out."""
