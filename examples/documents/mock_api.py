"""A slow API that takes three calls at once from a customer, fails now and then, and never takes some texts."""

import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

AT_ONCE, SECONDS = 3, 0.2
lock, open_calls, calls = threading.Lock(), Counter[str](), Counter[str]()


class Api(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        customer, text = self.headers["Customer"], self.rfile.read(int(self.headers["Content-Length"])).decode()
        with lock:
            open_calls[customer] += 1
            calls[text] += 1
            at_once, is_unlucky = open_calls[customer], calls[text] == 1 and len(text) % 5 == 0
        time.sleep(SECONDS)
        status = 429 if at_once > AT_ONCE else 422 if "\ufffd" in text else 503 if is_unlucky else 200
        with lock:
            open_calls[customer] -= 1
            print(customer, at_once, status, flush=True)
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(" ".join(text.split()[:2]).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8642), Api)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
