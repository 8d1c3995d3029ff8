"""Benchmarks against peers, and Locust scenarios."""
