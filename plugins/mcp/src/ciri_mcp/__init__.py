"""Toolkits: MCP servers as tools."""
