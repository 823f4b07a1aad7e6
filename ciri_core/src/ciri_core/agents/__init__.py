"""The agent loop, and the tree of agents that run it. Everything that a task runs in is given to it."""
