"""External programs: fetching the pinned ones, running them, and limiting what they use."""
