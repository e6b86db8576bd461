"""Reading what earlier releases stored in a results folder. The rest of the package sees only today's format."""

from typing import Any


def stored_protocol(
    systems: dict[str, dict[str, Any]], profile: dict[str, Any], parameters: dict[str, Any], protocol: str
) -> str:
    """Return the folder's own digest of these settings if a stored system has them, and `protocol` otherwise.

    Releases have hashed "no judge" in several ways, so equal settings may be stored under another digest.
    """
    if profile["judge"]:
        return protocol
    now = {name: profile[name] for name in ("evaluators", "longav", "precision", "judge") if name in profile}
    for system in systems.values():
        then = system["profile"]
        if then["judge"] and then["judge"]["backend"] == "transformers":
            then = then | {"judge": None}
        if now.items() <= then.items() and parameters.items() <= system.items():
            return system["protocol"]
    return protocol
