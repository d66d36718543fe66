"""YAML, JSON, durations and versions, read and written as Go does. Nothing here does I/O."""
