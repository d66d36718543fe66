"""Sends local files to a server for a preview."""
