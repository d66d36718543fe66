"""Staged rollout: a follower takes only the charts that its leaders have passed."""
