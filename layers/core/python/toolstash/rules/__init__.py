"""Pure decisions. Whatever depends on the time is handed `now`."""
