"""One module for each command of `helmrunner`. A function's docstring is the command's help."""
