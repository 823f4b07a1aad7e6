"""Ranks subagents for a request and hands off clear matches."""
