"""Agents' requests, from the HTTP API."""

import gc
import os

# Starting leaves next to no garbage, and looking for it would add a tenth to a cold start.
gc.disable()
try:
    from toolstash.api.gateway import api
    from toolstash.services.runtime import current_runtime

    # Lambda's init phase is the place to make clients. Elsewhere the environment is set after the import.
    if "AWS_LAMBDA_INITIALIZATION_TYPE" in os.environ:
        current_runtime()
finally:
    gc.freeze()
    gc.enable()

handler = api.handle
