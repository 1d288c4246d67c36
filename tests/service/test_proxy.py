"""Whose word the API takes for a client's address, under Compose."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from stresscast_api.gateway import trusted_addresses
from tests.servers.install import program

ROOT = Path(__file__).parents[2]
# A container at 172.18.0.5, whose gateway is 172.18.0.1.
ROUTES = """Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT
eth0\t00000000\t010012AC\t0003\t0\t0\t0\t00000000\t0\t0\t0
eth0\t000012AC\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0
"""


async def echo(scope, receive, send):
    await PlainTextResponse(f"{scope['scheme']} {scope['client'][0]}")(scope, receive, send)


@pytest.mark.parametrize(
    ("published", "peer", "seen"),
    [
        ("127.0.0.1:8000", "172.18.0.1", "https 10.0.0.7"),
        ("[::1]:9000", "172.18.0.1", "https 10.0.0.7"),
        ("127.0.0.1:8000", "172.18.0.6", "http 172.18.0.6"),
        ("0.0.0.0:8000", "172.18.0.1", "http 172.18.0.1"),
        ("8000", "172.18.0.1", "http 172.18.0.1"),
        ("192.0.2.1:80", "198.51.100.9", "http 198.51.100.9"),
    ],
)
def test_the_gateway_is_believed_only_while_outsiders_cannot_reach_the_port(published, peer, seen):
    client = TestClient(ProxyHeadersMiddleware(echo, trusted_addresses(published, ROUTES)), client=(peer, 1))
    # The client claimed the first address, and the proxy added the second.
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.1, 10.0.0.7"}
    assert client.get("/", headers=headers).text == seen


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/net/route")
@pytest.mark.parametrize(("published", "named"), [("", ""), ("0.0.0.0:80", ""), ("0.0.0.0:80", "192.0.2.5")])
def test_compose_starts_the_api_with_those_addresses_unless_the_operator_names_others(published, named, tmp_path):
    secrets = [f"{role}_PASSWORD" for role in ("OWNER", "API", "WORKER", "REDIS")] + ["STRESSCAST_ADMIN_TOKEN"]
    command = [program("docker-compose"), "-f", ROOT / "docker-compose.yml", "config", "--format", "json"]
    config = subprocess.check_output(command, env=dict.fromkeys(secrets, "x") | {"PUBLISH": published})
    api = json.loads(config.replace(b"$$", b"$"))["services"]["api"]

    (tmp_path / "stresscast").write_text('#!/bin/sh\necho "$FORWARDED_ALLOW_IPS $*"\n')
    (tmp_path / "stresscast").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
    started = subprocess.check_output(
        api["entrypoint"] + api["command"], env={"PATH": path, "FORWARDED_ALLOW_IPS": named}, text=True
    )
    own = trusted_addresses(published or "127.0.0.1:8000", Path("/proc/net/route").read_text())
    assert started == f"{named or own} api --host 0.0.0.0\n"
