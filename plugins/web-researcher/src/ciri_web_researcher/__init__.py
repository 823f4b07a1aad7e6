"""The subagent that researches on the live and logged-in web."""
