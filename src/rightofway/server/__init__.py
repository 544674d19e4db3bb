"""The HTTP door, for callers that are not trusted with the store. It needs the `server` extra."""
