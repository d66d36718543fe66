"""A loopback proxy between Helm and the cluster, for what the Helm CLI cannot do itself."""
