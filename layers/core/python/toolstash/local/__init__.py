"""The real handlers on loopback, with no AWS account."""
