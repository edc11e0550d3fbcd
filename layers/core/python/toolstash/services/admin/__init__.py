"""What operators do: edit definitions, set secrets, clear caches and run tests."""
