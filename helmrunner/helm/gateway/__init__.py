"""A loopback proxy between Helm and the cluster, for what Flux does through Helm's Go library.

`server` listens, and gives each action a `channel`, which routes Helm's requests: release Secrets
to `records`, discovery to `discovery_cache`, the waiter's calls to `wait`, and objects to `writes`.
"""
