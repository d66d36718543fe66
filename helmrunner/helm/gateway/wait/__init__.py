"""Control of Helm's waiter: which objects it awaits, and what it is shown."""
