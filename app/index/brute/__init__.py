"""Exact search of every row, most of them through 8-bit codes alone."""
