"""What the trip planner talks to. Every result holds a fresh id, so no two live runs are alike.

python servers.py stdio             an MCP server on stdin and stdout
python servers.py http PORT         one on Streamable HTTP
python servers.py sse PORT          one on the older SSE transport
python servers.py api PORT PEM      an HTTPS API, with the key and certificate in that file
"""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


class Fares(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps({"booking": str(uuid4()), **asked}).encode()
        self.send_response_only(201)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve_api(port, pem):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    server = ThreadingHTTPServer(("", int(port)), Fares)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def serve_mcp(transport, port=None):
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer(transport, log_level="ERROR")

    def save_note(city: str) -> str:
        """Saves a note about a city."""
        return f"note {uuid4()} is about {city}"

    def forecast(city: str) -> str:
        """The weather in a city."""
        return f"report {uuid4()} says that {city} is sunny"

    def book_hotel(city: str) -> str:
        """Books a room in a city."""
        return f"room {uuid4()} is in {city}"

    if transport == "stdio":
        server.add_tool(save_note)
        server.run()
    elif transport == "http":
        server.add_tool(forecast, annotations=ToolAnnotations(read_only_hint=True))
        server.run("streamable-http", port=int(port))
    else:
        server.add_tool(book_hotel)
        server.run("sse", port=int(port))


if __name__ == "__main__":
    kind, *rest = sys.argv[1:]
    serve_api(*rest) if kind == "api" else serve_mcp(kind, *rest)
