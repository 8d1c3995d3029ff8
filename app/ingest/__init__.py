"""Users' files and records into rows, and rows back into files."""
