"""The Model Context Protocol: requests as tools, and a guard in front of another server."""
