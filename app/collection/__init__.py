"""The catalog of named collections. Each orders its writes, batches its queries and runs its fits."""
