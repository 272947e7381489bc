"""Which experiment to read: from flags, else the environment, else Azure's config.json."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nightbench.errors import InputError

VARIABLES = {
    "subscription": ("AZUREML_ARM_SUBSCRIPTION", "AZURE_SUBSCRIPTION_ID"),
    "resource_group": ("AZUREML_ARM_RESOURCEGROUP",),
    "workspace": ("AZUREML_ARM_WORKSPACE_NAME",),
    "experiment": ("AZUREML_EXPERIMENT_NAME",),
}
_CONFIG_KEYS = {"subscription": "subscription_id", "resource_group": "resource_group", "workspace": "workspace_name"}
_CONFIG_PLACES = (".azureml/config.json", "aml_config/config.json", "config.json")  # in the SDK's order
# What the SDK's own `write_config` saves, where the portal's download has three keys.
_SCOPE = re.compile(
    r"/subscriptions/(?P<subscription>[^/]+)/resourceGroups/(?P<resource_group>[^/]+)"
    r"/providers/[^/]+/workspaces/(?P<workspace>[^/]+)",
    re.I,
)


@dataclass(frozen=True)
class Location:
    subscription: str
    resource_group: str
    workspace: str
    experiment: str


def locate(flags: Mapping[str, str | None], config: Path | None) -> Location:
    """A config file that the user names counts as flags do, so it wins over the environment."""
    known = _stated({name: next(filter(None, map(os.environ.get, each)), None) for name, each in VARIABLES.items()})
    known |= (_read_config(config) if config else {}) | _stated({name: flags.get(name) for name in VARIABLES})
    if _CONFIG_KEYS.keys() - known.keys() and not config:
        known = _nearest_config() | known
    if missing := [name for name in VARIABLES if name not in known]:
        ways = ", ".join(f"--{name.replace('_', '-')} (or {VARIABLES[name][-1]})" for name in missing)
        hint = "; a workspace's config.json, here or in --config, names all but the experiment"
        raise InputError(f"which experiment? Give {ways}{hint if missing != ['experiment'] else ''}")
    return Location(**known)


def _stated(values: Mapping[str, object]) -> dict[str, str]:
    return {name: value.strip() for name, value in values.items() if isinstance(value, str) and value.strip()}


def _nearest_config() -> dict[str, str]:
    for place in _CONFIG_PLACES:
        for folder in (Path.cwd(), *Path.cwd().parents):
            if os.path.isfile(path := folder / place):  # noqa: PTH113 (Path raises where a folder is closed to us)
                try:
                    return _read_config(path)
                except InputError:
                    if place != "config.json":  # many programs use the bare name
                        raise
    return {}


def _read_config(path: Path) -> dict[str, str]:
    remedy = "download the workspace's config.json from the Azure portal"
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON: {error}; {remedy}") from None
    if isinstance(config, dict):
        if scope := _SCOPE.match(str(config.get("Scope"))):
            return scope.groupdict()
        if stated := _stated({name: config.get(key) for name, key in _CONFIG_KEYS.items()}):
            return stated
    raise InputError(f"{path}: it has none of {', '.join(_CONFIG_KEYS.values())}; {remedy}")
