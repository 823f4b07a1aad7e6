"""Rules, the one decision, and asking the user."""
