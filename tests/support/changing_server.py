"""An MCP server over stdio whose tools come in pages, change, and answer in awkward ways.

It is written out by hand, so that it can speak either generation of the protocol: `handshake` or `stateless`.
"""

import json
import sys

STATELESS = sys.argv[1] == "stateless"
CAPABILITIES = {"tools": {"listChanged": True}}
tools = {
    "answer": {},
    "reject": {},
    "change": {"description": "Before"},
    "old": {},
    "look": {"annotations": {"readOnlyHint": True}},
    "put": {"annotations": {"idempotentHint": True}},
}
streams = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def notify(method, stream, **params):
    send(
        method=method, params=params | ({"_meta": {"io.modelcontextprotocol/subscriptionId": stream}} if stream else {})
    )


def list_tools(cursor):
    """The second page's cursor is empty, and the last page leads back to it."""
    listed = [{"name": name, "inputSchema": {"type": "object"}, **rest} for name, rest in tools.items()]
    start, end, following = {None: (0, 1, ""), "": (1, 2, "last"), "last": (2, None, "")}[cursor]
    return {"tools": listed[start:end], "nextCursor": following, "ttlMs": 600_000, "cacheScope": "private"}


def call_tool(name, arguments):
    if name == "change":
        del tools["old"]
        tools.update(new={}, change={"description": "After"})
        for stream in streams if STATELESS else [None]:
            notify("notifications/tools/list_changed", stream)
    images = [{"type": "image", "mimeType": "image/png", "data": "A" * size} for size in arguments.pop("images", ())]
    return {"content": [{"type": "text", "text": name}, *images], **arguments}


def result_of(method, params):
    if method == "initialize":
        server = {"name": "changing", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": CAPABILITIES, "serverInfo": server}
    if method == "server/discover" and STATELESS:
        return {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES, "ttlMs": 0, "cacheScope": "private"}
    if method == "tools/list":
        return list_tools(params.get("cursor"))
    if method == "tools/call" and params["name"] != "reject":
        return call_tool(params["name"], params.get("arguments", {}))
    return None


for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    if request["method"] == "subscriptions/listen":
        streams.append(request["id"])
        notify("notifications/subscriptions/acknowledged", request["id"], notifications={"toolsListChanged": True})
    elif result := result_of(request["method"], request.get("params", {})):
        send(id=request["id"], result=result | {"resultType": "complete"})
    else:
        send(id=request["id"], error={"code": -32000 if request["method"] == "tools/call" else -32601, "message": "No"})
