"""Authentication and authorization of callers, both decided by Kubernetes."""
