"""The subagent that builds and installs MCP toolkits."""
