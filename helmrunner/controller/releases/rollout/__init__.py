"""Staged rollout in the controller: what leaders record, and what followers choose."""
