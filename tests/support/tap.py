"""A Singer tap that serves the records in its config."""

import argparse
import json
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--discover", action="store_true")
for option in ("--config", "--catalog", "--state"):
    parser.add_argument(option, type=lambda path: json.loads(Path(path).read_text()), default={})
given = parser.parse_args()

PROPERTIES = {
    "id": {"type": "integer"},
    "ssn": {"type": ["null", "string"]},
    "price": {"type": ["null", "string"], "format": "singer.decimal"},
}
STREAMS = [{"tap_stream_id": f"shop-{n}", "stream": n, "schema": {"properties": PROPERTIES}} for n in ("orders", "ads")]


def say(**message):
    print(json.dumps(message), flush=True)


if given.discover:
    say(streams=STREAMS)
for stream in given.catalog.get("streams", []):
    selected = {tuple(item["breadcrumb"][1:]) for item in stream["metadata"] if item["metadata"]["selected"]}
    if () in selected:
        name = given.config.get("prefix", "") + stream["stream"]
        print(f"INFO Syncing {name} with {sorted(key[0] for key in selected if key)}", file=sys.stderr)
        say(type="SCHEMA", stream=name, schema=stream["schema"], key_properties=["id"])
        for record in given.config["records"]:
            if record["id"] >= given.state.get("after", 0):
                say(type="RECORD", stream=name, record=record)
                say(type="STATE", value={"after": record["id"]})
        if given.config.get("fail"):
            sys.exit(f"CRITICAL The key {given.config['api_key']} has expired")
