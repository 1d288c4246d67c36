"""The reference forecasters, here or on a server."""

import click

from stresscast.cli.options import server_options
from stresscast.cli.output import json_option, print_list, say
from stresscast.http.connection import Server
from stresscast_forecasters import registry


@click.command()
@json_option
@server_options
def forecasters(as_json: bool, server: Server) -> None:
    """List the reference forecasters of this machine or, if one is named, of a server's workers."""
    if server.named:
        with server.connect() as client:
            items = client.items("/v1/forecasters")
    else:
        fields = ("name", "protocol", "point", "description")
        items = [
            {field: getattr(entry, field) for field in fields} | {"unavailable": entry.unavailable()}
            for entry in registry.REFERENCES.values()
        ]
    listed = [item | {"ready": not item["unavailable"]} for item in items]
    print_list(listed, ["name", "protocol", "ready", "description"], as_json)
    if not as_json:
        for cause in dict.fromkeys(item["unavailable"] for item in items if item["unavailable"]):
            say(f"\n{', '.join(item['name'] for item in items if item['unavailable'] == cause)}: {cause}")
        for warning in dict.fromkeys(item["warning"] for item in items if item.get("warning")):
            say(f"\n{warning}")
