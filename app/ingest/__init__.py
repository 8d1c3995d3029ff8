"""Users' files and records into rows, and rows back into files."""

import os

# Arrow's own allocator keeps what a file took, out of reach of `give_back_free_memory`.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
