"""File, search and command tools."""
