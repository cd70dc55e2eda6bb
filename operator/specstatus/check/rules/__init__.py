"""The rules, and what they read from objects. Nothing here talks to a server."""
