"""Reads a Flux repository as kustomize-controller would, without a cluster."""
