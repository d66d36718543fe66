"""The chart that a follower releases, which need not be its source's newest."""
