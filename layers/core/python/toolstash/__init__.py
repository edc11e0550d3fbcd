"""A serverless gateway through which AI agents call their tools."""
