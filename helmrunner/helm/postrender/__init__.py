"""The post-renderer chain."""
