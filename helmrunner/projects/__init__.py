"""Reads ReleaseProjects, and checks releases and their sources against them."""
