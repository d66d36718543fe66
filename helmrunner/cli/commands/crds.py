def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`."""
    from helmrunner.api.crds import as_yaml

    print(as_yaml(), end="")
