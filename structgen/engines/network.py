"""Which addresses are this machine's, and which go through the user's proxy."""

import ipaddress
import os
import urllib.request
from urllib.parse import urlsplit

from structgen.settings import is_loopback


def is_this_machine(host: str) -> bool:
    """Whether a connection to `host` stays here."""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def proxy_for(url: str) -> str | None:
    """The proxy that `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, or the system's settings, name for this URL."""
    parts = urlsplit(url)
    if is_this_machine(parts.hostname or "") or _bypassed(parts.hostname or "", parts.netloc):
        return None
    proxy = urllib.request.getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def bypass_proxy(host: str) -> None:
    """Have every library in this process, and its children, reach `host` directly."""
    proxies = urllib.request.getproxies()
    listed = proxies.pop("no", "")
    if proxies and listed != "*" and host not in listed.split(","):
        # Once any such variable is set, Python no longer reads the system's settings.
        os.environ.update({f"{scheme}_proxy": proxy for scheme, proxy in proxies.items()})
        os.environ["no_proxy"] = f"{listed},{host}".lstrip(",")


def _bypassed(host: str, netloc: str) -> bool:
    if urllib.request.proxy_bypass(netloc):
        return True
    # Python knows no ranges such as 10.0.0.0/8, which curl and Go honour.
    for entry in urllib.request.getproxies().get("no", "").split(","):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
        except ValueError:
            continue
    return False
