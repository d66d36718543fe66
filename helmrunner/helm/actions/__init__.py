"""One module for each Helm action, and what the actions share."""
