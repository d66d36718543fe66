"""Staged rollouts as `helmrunner rollout` and the web page show them."""
