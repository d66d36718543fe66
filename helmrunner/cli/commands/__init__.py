"""One module for each command of `helmrunner`."""
