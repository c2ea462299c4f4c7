"""An HTTP server whose compiled model meets a new batch size on its 20th request, and a client for it."""

import http.server
import threading
import urllib.request

import torch
from marks import stage

REQUESTS = 25


@torch.compile(backend="aot_eager")
def score(batch):
    return torch.relu(batch @ torch.ones(8, 8)).sum()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with stage("request"):
            batch = torch.ones(int(self.path[1:]), 8)
            with stage("model"):
                answer = score(batch).item()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(answer).encode())

    def log_message(self, *arguments):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for number in range(1, REQUESTS + 1):
    rows = 6 if number == 20 else 4
    assert float(client.open(f"http://127.0.0.1:{server.server_port}/{rows}").read()) == rows * 64
server.shutdown()
