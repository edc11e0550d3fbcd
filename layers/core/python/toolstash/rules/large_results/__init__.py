"""What a model is shown of a long result: a preview, and then the parts that it asks for."""
