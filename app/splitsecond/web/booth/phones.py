"""The address at which phones reach the booth, and its QR code."""

import ipaddress
import socket
from functools import lru_cache

import psutil
import segno
from markupsafe import Markup

# These interfaces lead to this machine's containers or to a VPN, where no phone is.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "vEthernet", "tun", "utun", "wg")


def phone_address(host: str, port: int) -> str | None:
    """Return the URL of a server that listens on `host`, or None if no phone can reach it."""
    try:
        bound = ipaddress.ip_address(host)
    except ValueError:
        return None if host == "localhost" else f"http://{host}:{port}/"
    ip = next(iter(_local_addresses()), None) if bound.is_unspecified else bound
    if ip is None or ip.is_loopback:
        return None
    return f"http://{ip}:{port}/" if ip.version == 4 else f"http://[{ip}]:{port}/"


@lru_cache(1)
def qr_code(address: str) -> Markup:
    """Draw the code dark on light in every theme, since that is what cameras expect."""
    return Markup(segno.make_qr(address).svg_inline(light="#fff", border=3, omitsize=True))


def _local_addresses() -> list[ipaddress.IPv4Address]:
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.IPv4Address(address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in running and not name.startswith(_VIRTUAL) and address.family == socket.AF_INET
    ]
    return sorted(found, key=lambda ip: (ip.is_loopback, ip.is_link_local, not ip.is_private))
