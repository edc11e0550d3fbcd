"""toolstash as an OAuth client: finding a provider, and asking it for tokens."""
