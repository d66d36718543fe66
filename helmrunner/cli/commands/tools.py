def tools() -> None:
    """Fetch helm, kubectl and the other pinned programs if needed, and print their folder."""
    from helmrunner.tools.pinned import ensure

    print(ensure())
