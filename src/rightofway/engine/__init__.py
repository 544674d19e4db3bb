"""The one path that every request takes. Only this layer opens a write transaction."""
