"""Reads manifests from files, folders and standard input."""
