"""What one release may use. Past a limit that release fails, and no other."""

MIB = 2**20

VALUES_BYTES = 8 * MIB
"""The values as JSON, with YAML aliases expanded."""
VALUES_ENTRIES = 100_000
"""Bounds the cost of masking, which compares each message with every entry."""
VALUES_REFERENCES = 256
RELEASE_BYTES = 32 * MIB
"""The rendered manifest with the chart and the values, before compression."""
PROGRAM_MEMORY_BYTES = 1024 * MIB
"""For Helm or kustomize. Each has a quarter to itself, and all that run share the rest."""
PROGRAM_PROCESSOR_SECONDS = 60.0
"""For rendering. Waiting for the cluster is bounded by the release's own timeout."""
EXPRESSION_MEMORY_BYTES = 256 * MIB
EXPRESSION_PROCESSOR_SECONDS = 0.5
"""For one evaluation of CEL."""
