"""A slow origin: each of twenty forecasts takes half a second. It counts its own requests, at /metrics."""

import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DELAY = 0.5
FORECASTS = {str(n): {"region": n, "wind": 10 + n} for n in range(1, 21)}


class Origin(ThreadingHTTPServer):
    # The default of 5 would turn a burst into refused connections.
    request_queue_size = 1024
    requests = 0
    lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        forecast = re.fullmatch(r"/forecasts/([^?]*).*", self.path)
        if forecast:
            self.forecast(forecast[1])
        elif self.path == "/metrics":
            self.reply(200, f"origin_requests_total {self.server.requests}\n")
        elif self.path == "/all":
            self.reply(200, json.dumps(FORECASTS, indent=1))
        else:
            self.reply(404, "{}")

    def forecast(self, region):
        with self.server.lock:
            self.server.requests += 1
        time.sleep(DELAY)
        self.reply(200 if region in FORECASTS else 404, json.dumps(FORECASTS.get(region, {})))

    def reply(self, status, text):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


Origin(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
