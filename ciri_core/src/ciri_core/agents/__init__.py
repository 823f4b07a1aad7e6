"""The agent loop, and the tree of agents that run it."""
