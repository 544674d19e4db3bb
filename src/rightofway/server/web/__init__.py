"""The web inbox: pages for people, beside the JSON routes."""
