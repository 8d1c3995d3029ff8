"""Exact search of sparse rows."""
