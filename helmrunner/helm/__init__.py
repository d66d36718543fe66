"""Running Helm actions against a cluster."""
