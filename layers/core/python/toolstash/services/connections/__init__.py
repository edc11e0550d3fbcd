"""Accounts that people have connected by OAuth. An agent without `oauth` never imports this."""
