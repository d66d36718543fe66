"""Retries, caches, tasks and threads."""
