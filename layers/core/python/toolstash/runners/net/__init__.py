"""Connections to upstreams, guarded by address and bounded in time."""
