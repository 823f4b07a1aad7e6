"""Folders, settings, trust and secrets."""
