"""An MCP server whose tools answer with far too much. It needs only the standard library.

python lavish_server.py stdio [LISTING]
python lavish_server.py json|events PORT     over Streamable HTTP, packed with gzip
"""

import itertools
import json
import sys
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEGABYTE = 1_000_000
TEXT, DATA = b'{"content":[{"type":"text","text":"', b'{"content":[],"structuredContent":{"a":['
BLOCK = b'{"type":"text","text":"a"}'
LINK = b'{"type":"resource_link","name":"a","uri":"a:b"}'


def long(start, piece, megabytes, end):
    return itertools.chain([start], [piece * (MEGABYTE // len(piece))] * megabytes, [end])


RESULTS = {
    "fine": lambda: [TEXT, b'fine"}]}'],
    "endless": lambda: itertools.chain([TEXT], itertools.repeat(b"x" * MEGABYTE)),
    "values": lambda: long(DATA, b"{},", 60, b"{}]}}"),
    "most_values": lambda: [DATA, b"{}," * 990_000, b"{}]}}"],
    "values_in_text": lambda: long(TEXT + b"[", b"{},", 30, b'{}]"}],"structuredContent":{}}'),
    "blocks": lambda: [b'{"content":[', (BLOCK + b",") * 200_000, LINK, b"]}"],
    "deep": lambda: [DATA, b"[" * 100_000, b"]" * 100_000, b"]}}"],
}
LISTINGS = {
    "usual": lambda: {"tools": [tool(name) for name in RESULTS]},
    "many": lambda: {"tools": [tool(f"t{n}") for n in range(20_001)]},
    "pages": lambda: {"tools": [tool("t", description="x" * MEGABYTE)], "nextCursor": "more"},
}


def tool(name, **more):
    marks = {"readOnlyHint": True}
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": marks, **more}


def answer(request, listing="usual"):
    """Returns the pieces of one message."""
    key, pieces = b"result", [b"{}"]
    match request["method"]:
        case "initialize":
            about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            pieces = [json.dumps(about | {"serverInfo": {"name": "a", "version": "1"}}).encode()]
        case "tools/list":
            pieces = [json.dumps(LISTINGS[listing]()).encode()]
        case "tools/call":
            pieces = RESULTS[request["params"]["name"]]()
        case _:
            key, pieces = b"error", [b'{"code":-32601,"message":"Method not found"}']
    start = b'{"jsonrpc":"2.0","id":%b,"%b":' % (json.dumps(request["id"]).encode(), key)
    return itertools.chain([start], pieces, [b"}\n"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200 if "id" in request else 202)
        if "id" not in request:
            self.end_headers()
            return
        pieces, kind = answer(request), "application/json"
        if sys.argv[1] == "events":
            pieces, kind = itertools.chain([b"data: "], pieces, [b"\n"]), "text/event-stream"
        self.send_header("Content-Type", kind)
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        packer = zlib.compressobj(wbits=31)
        with suppress(ConnectionError):
            for piece in pieces:
                self.wfile.write(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH))
            self.wfile.write(packer.flush())

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    if sys.argv[1] == "stdio":
        for line in sys.stdin.buffer:
            if "id" in (request := json.loads(line)):
                sys.stdout.buffer.writelines(answer(request, *sys.argv[2:]))
                sys.stdout.buffer.flush()
    else:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
