"""Works out which releases are outdated, for the metrics and the web page."""
