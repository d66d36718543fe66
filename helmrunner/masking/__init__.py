"""Masking of secret values in messages, logs, objects and diffs."""
