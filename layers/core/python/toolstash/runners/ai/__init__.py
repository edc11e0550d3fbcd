"""The `ai` kind of tool, with a module for each model API."""
