"""The steps of one call. Start at `answer.py`."""
