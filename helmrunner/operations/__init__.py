"""What a user can ask of releases, from the command line or elsewhere."""
