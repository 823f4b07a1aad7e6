"""`ciri sync`: studies a project and keeps its harness current."""
