"""A local control plane with a simulated node, and the programs it needs."""
