"""Whether POSIX ACLs give anyone access to a container. A copy would have neither its source's ACL nor its owner."""

from __future__ import annotations

_NOBODY = ("$superuser", "00000000-0000-0000-0000-000000000000")


def admits_by_acl(acl: str, owner: str, group: str) -> bool:
    """Takes those of the container's root, which everyone without a role, a key or a signature must be let through."""
    for entry in acl.split(","):
        kind, name, rights = entry.split(":")[-3:]
        is_someone = kind == "other" or name or (kind == "group" and group not in (owner, *_NOBODY))
        if is_someone and rights[2:] in ("x", "t") and not entry.startswith("default:"):
            return True
    return False
