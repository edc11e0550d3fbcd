"""The handlers of this process, on a data folder as `toolstash dev` keeps one."""

from contextlib import contextmanager

import pytest

from tests.support.stack import WORKER, Stack
from toolstash.local.aws import EmbeddedAws, create_resources, fake_aws_environment
from toolstash.local.data_folder import DataFolder
from toolstash.services.runtime import current_runtime


@contextmanager
def handlers_on(path):
    """A `Stack` whose agent is `shop` each time, and outlasts the block."""
    folder = DataFolder(path)
    with folder.opened(), EmbeddedAws(folder) as aws, pytest.MonkeyPatch.context() as patch:
        own = {"TOOLSTASH_WORKER": WORKER, "TOOLSTASH_ALLOWED_NETWORKS": "127.0.0.0/8"}
        for variable, value in (fake_aws_environment(aws.url) | create_resources(aws.url) | own).items():
            patch.setenv(variable, value)
        current_runtime.cache_clear()
        stack = Stack(patch)
        stack.agent = "shop"
        try:
            yield stack
        finally:
            current_runtime.cache_clear()
