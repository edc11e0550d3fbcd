"""One module per model API, each with a `Chat` that fits `chat.Chat`."""
