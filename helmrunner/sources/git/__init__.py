"""GitRepository sources, fetched by the git program."""
