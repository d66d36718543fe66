"""A chart's CRDs: finding them, and the policy by which they are applied."""
