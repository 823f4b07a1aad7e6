"""The subagent that builds and installs skills."""
