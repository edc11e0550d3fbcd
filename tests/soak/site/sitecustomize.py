"""Python runs this at start-up while the soak has put its folder on PYTHONPATH."""

import sys

if "toolstash.local.template" in sys.orig_argv:
    from tests.soak import instances

    instances.prepare_template()
