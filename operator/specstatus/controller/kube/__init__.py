"""Talking to the API server: requests, discovery, the Lease and Events."""
