"""Released names of the command line that it does not use itself."""

EXPECTED_ERRORS = (("builtins", "OSError"), ("helmrunner.errors", "ExpectedError"))
