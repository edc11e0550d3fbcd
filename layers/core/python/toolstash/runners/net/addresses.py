"""Which addresses a tool may connect to."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import TypeAlias

Networks: TypeAlias = Sequence[IPv4Network | IPv6Network]

_IPV6_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Tunnels, relays and reserved blocks that `is_global` lets through in some Python versions.
_SPECIAL = [ip_network(cidr) for cidr in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16")]


def may_connect(address: IPv4Address | IPv6Address, allowed: Networks) -> bool:
    """Whether the address is public, or in a network that the stack allows."""
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return may_connect(IPv4Address(address.packed[-4:]), allowed)
        if address not in _IPV6_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)
