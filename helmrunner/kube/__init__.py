"""The Kubernetes API client, with kubeconfigs, watches, Events and Leases."""
