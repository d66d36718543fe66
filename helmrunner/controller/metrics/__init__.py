"""What `/metrics` serves. docs/monitoring.md describes each metric."""
