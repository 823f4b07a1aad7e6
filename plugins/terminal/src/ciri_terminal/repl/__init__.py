"""`ciri` with no command: a prompt that stays usable while agents work."""
