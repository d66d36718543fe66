"""Reads and checks the sections of a kubeconfig."""
