"""Keeps writes in once another controller may have taken over."""


class Fence:
    pass
