"""Secrets and tokens at work: signing, rotating and keeping them out of sight."""
