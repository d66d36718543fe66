"""Post-renderers. The chain is in combined.py, and Helm reaches it through plugin/."""
