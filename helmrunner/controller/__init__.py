"""Watches, work queues and reconcilers."""
