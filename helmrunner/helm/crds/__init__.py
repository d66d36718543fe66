"""The CRD policy: Skip, Create or CreateReplace."""
