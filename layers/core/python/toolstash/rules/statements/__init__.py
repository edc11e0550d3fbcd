"""Whether a text in a query language only reads. Each module is imported when a tool first needs it."""
