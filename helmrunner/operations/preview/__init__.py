"""Runs the previews of `render`, `diff` and `--dry-run`."""
