"""Keeps the imports of earlier releases working. Only `helmrunner/__init__.py` imports this."""
