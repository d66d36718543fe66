"""What would happen if helmrunner were started on a cluster. Nothing here writes to it."""
