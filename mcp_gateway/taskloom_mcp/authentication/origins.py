"""Checks on where a request is addressed and where it comes from, so that no other site can use a browser."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import Request

SAFE_METHODS = ("GET", "HEAD")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def objection(request: Request, allowed_hosts: Collection[str]) -> str | None:
    """Why the request must be refused, if it must."""
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    # DNS rebinding needs a name, so any address is safe.
    if not (_name(host) in ("localhost", *allowed_hosts) or _address(_name(host))):
        return "This server does not answer to that host name. Start it with --allowed-host NAME if it should."
    # With the port, since another program on this host is another site.
    if origin is not None and origin.lower().partition("://")[2] not in (host, *allowed_hosts):
        return "Requests from other sites are refused."
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        is_visit = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
        if not (is_visit and request.scope["path"] == "/"):
            return "Requests from other sites are refused. To follow this link, paste it into the address bar."
    return None
