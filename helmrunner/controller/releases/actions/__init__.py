"""One module for each Helm action and remediation, with its effect on the status."""
