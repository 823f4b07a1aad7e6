"""The embedded model, which needs no key and no server."""
