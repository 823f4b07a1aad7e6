"""The ways in which providers are spoken to. Each format is a module with `async def complete(call) -> Reply`."""
