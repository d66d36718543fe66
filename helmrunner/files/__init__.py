"""Reading the files that a user names with `-f`."""
