"""What one release may use. Past a limit that release fails, and no other."""

MIB = 2**20

VALUES_BYTES = 8 * MIB
"""As JSON, with YAML aliases expanded."""
VALUES_REFERENCES = 256
RELEASE_BYTES = 32 * MIB
"""The rendered manifest with the chart and the values, before compression."""
PROGRAM_MEMORY_BYTES = 1024 * MIB
PROGRAM_PROCESSOR_SECONDS = 60.0
"""For rendering. Waiting for the cluster is bounded by the release's own timeout."""
