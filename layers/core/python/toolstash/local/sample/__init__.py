"""The shop and the agent behind `toolstash demo`."""
