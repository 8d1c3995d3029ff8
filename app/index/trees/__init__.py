"""Exact search by pruning: a KD-tree and a ball tree, which share their layout and traversal."""
