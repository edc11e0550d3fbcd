from ipaddress import ip_address, ip_network

import pytest

from toolstash.runners.net.addresses import may_connect

REFUSED = """
    0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 169.254.169.254 169.254.100.1 192.0.0.192
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff0e::1
    ::ffff:127.0.0.1 ::ffff:224.0.0.1 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::1
    2002:7f00:1:: 2001::1 2001:db8::1
""".split()  # noqa: SIM905


@pytest.mark.parametrize("address", REFUSED)
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_connect(ip_address(address), [])


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_a_public_address_is_permitted(address):
    assert may_connect(ip_address(address), [])


def test_an_allowed_network_opens_only_its_own_addresses():
    allowed = [ip_network("10.1.0.0/16"), ip_network("fd12::/16")]
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "fd12::1", "10.2.0.1", "fd13::1"]
    assert [may_connect(ip_address(each), allowed) for each in addresses] == [True, True, True, False, False]
