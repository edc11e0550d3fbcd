"""What the gateway and its client both speak. It needs only the standard library."""
