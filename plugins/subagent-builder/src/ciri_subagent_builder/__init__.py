"""The subagent that designs and installs subagents."""
