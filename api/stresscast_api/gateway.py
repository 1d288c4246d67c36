"""Which callers an API in a container may believe when they name a client's address.

`python -m stresscast_api.gateway PUBLISHED` prints the value for FORWARDED_ALLOW_IPS.
"""

import sys
from ipaddress import IPv4Address, ip_address
from pathlib import Path


def trusted_addresses(published: str, routes: str) -> str:
    """Loopback, and also the container's gateway if only the host itself can reach the published port.

    Docker hands on the host's connections from the gateway's address. It does the same with outsiders' connections
    over IPv6, without root and on Docker Desktop, so behind an exposed port the gateway could be anyone.

    Args:
        published: The host's side of the port, as in "127.0.0.1:8000", or "8000" for every interface.
        routes: The text of /proc/net/route.
    """
    trusted = ["127.0.0.1", "::1"]
    host = published.rpartition(":")[0].strip("[]")
    if host and ip_address(host).is_loopback:
        for _, destination, gateway, *_ in map(str.split, routes.splitlines()[1:]):
            if int(destination, 16) == 0:
                trusted.append(str(IPv4Address(int(gateway, 16).to_bytes(4, sys.byteorder))))
    return ",".join(trusted)


if __name__ == "__main__":
    print(trusted_addresses(sys.argv[1], Path("/proc/net/route").read_text()))
