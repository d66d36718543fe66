"""Folders of plain manifests and kustomizations."""
