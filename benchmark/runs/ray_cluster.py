"""Joins the Ray cluster that the user names, or starts one that stays on this machine."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def ray_cluster(options: dict[str, Any]) -> Iterator[Any]:
    """Gives the module, which must be imported after its environment is set. `options` are those of `ray.init`."""
    options = {"log_to_driver": False, "logging_level": "ERROR", **options}
    options["address"] = options.get("address") or os.environ.get("RAY_ADDRESS") or "local"
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
    if is_own := options["address"] == "local":
        options = {"object_store_memory": 100 << 20, **options, "include_dashboard": False}
        # The first keeps its servers on loopback; the token keeps this machine's other users out of them.
        environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
        environment["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    with patch.dict(os.environ, environment):
        import ray

        with ExitStack() as silenced:
            if is_own:
                # Both ask the clouds' metadata hosts where they run, even with usage statistics off, and neither
                # has a switch. If Ray renames them, this fails before anything has started.
                silenced.enter_context(patch("ray._private.node.Node.start_api_server"))
                silenced.enter_context(patch("ray._private.accelerators.tpu._get_tpu_metadata", return_value=None))
            ray.init(**options)
        try:
            yield ray
        finally:
            ray.shutdown()
