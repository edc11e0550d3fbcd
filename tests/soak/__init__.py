"""A seeded soak of the local server under faults. docs/faults.md describes it."""
