"""Controls Helm's waiter: which objects it waits for, and which status it is shown."""
