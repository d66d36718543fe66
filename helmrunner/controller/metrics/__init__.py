"""What `/metrics` serves. docs/reference/monitoring.md describes each metric."""
