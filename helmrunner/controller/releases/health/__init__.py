"""The conditions Synced and Healthy, which are updated between reconciles."""
