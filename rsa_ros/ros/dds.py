"""Which Fast DDS profile a process should get. Its default buffers lose large messages."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from rsa_ros.installed import shared_folder

_PROFILES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"  # Versions 2 and 3.
_USERS_OWN = *_PROFILES, "FASTDDS_BUILTIN_TRANSPORTS", "ROS_STATIC_PEERS"


def _naming(profile: str) -> dict[str, str]:
    return dict.fromkeys(_PROFILES, str(shared_folder("config") / f"fastdds_{profile}.xml"))


def loopback_environment() -> dict[str, str]:
    """Variables under which nothing leaves this machine."""
    local = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    if os.environ.get("ROS_DISTRO") == "humble":  # Later ones warn of its variable.
        local["ROS_LOCALHOST_ONLY"] = "1"
    return _naming("loopback") | local


def profile_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """The profile for large messages, unless the user has set DDS up, and never a wider reach."""
    reach = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE", "")
    in_folder = any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))
    if any(map(environment.get, _USERS_OWN)) or in_folder or reach == "OFF":
        return {}
    local = reach == "LOCALHOST" or environment.get("ROS_LOCALHOST_ONLY") == "1"
    return _naming("loopback" if local else "large")
