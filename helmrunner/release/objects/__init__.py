"""Rules about the objects of a manifest."""
