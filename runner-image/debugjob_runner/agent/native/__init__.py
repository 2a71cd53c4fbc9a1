"""Ranks that are not Python's, and gdb for ranks of any kind."""
