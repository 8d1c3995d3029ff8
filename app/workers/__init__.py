"""`--workers`: more processes that speak HTTP, in front of the one that owns the data."""
