"""The reasons of conditions and events that several modules share. Most of them are Flux's."""

ARTIFACT_FAILED = "ArtifactFailed"
