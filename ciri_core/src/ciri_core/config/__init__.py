"""Folders, settings and trust."""
