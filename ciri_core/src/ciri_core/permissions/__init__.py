"""The one decision, and asking the user."""
