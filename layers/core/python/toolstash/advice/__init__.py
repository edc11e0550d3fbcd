"""Backtests and advice: pure logic on an agent's history, by the pipeline's own rules."""
