"""Released names of `files` that it does not use itself."""

from helmrunner.api.resources import Key

Identity = tuple[str, Key]
