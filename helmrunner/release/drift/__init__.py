"""Rules for drift detection."""
