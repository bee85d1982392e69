"""The webhook of controller.yaml. Usage: python3 hook.py PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(request: dict) -> dict:
    menu = request["parent"]
    existing = request["children"]["ConfigMap.v1"]
    status = {"dishes": len(existing)}
    if request["finalizing"]:
        return {"status": status, "children": [], "finalized": not existing}
    children = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"{menu['metadata']['name']}-{dish}"},
            "data": {"price": str(price)},
        }
        for dish, price in menu["spec"]["prices"].items()
    ]
    return {"status": status, "children": children}


class Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(answer(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Hook)
print(f"Listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
