"""The `nearwise` command."""
