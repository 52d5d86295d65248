"""A web server on the loopback interface that serves files, and fails as real servers do."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):  # A client may leave a reply unread.
            super().handle()

    def do_HEAD(self):
        self.reply()

    def do_GET(self):
        server = self.server
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, tuple):
            self.start(fault[0], {"Content-Length": 0, **fault[1]})
            return
        body = self.reply()
        server.ranges.append(self.headers["Range"])
        sent = body if fault is None else body[: int(fault * len(body))]
        server.bytes_sent += len(sent)
        if fault is not None:
            self.close_connection = True
            server.files |= server.files_after_cut
        if server.is_chunked:
            sent = b"%x\r\n%s" % (len(body), sent) + b"\r\n0\r\n\r\n" * (fault is None)
        self.wfile.write(sent)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def reply(self):
        server = self.server
        if (body := server.files.get(self.path)) is None:
            self.start(404, {"Content-Length": 0})
            return b""
        status, headers = 200, dict(server.headers)
        if server.has_etags:
            headers.setdefault("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        validators = (None, headers.get("ETag"), headers.get("Last-Modified"))
        is_current = self.headers["If-Range"] in validators or not server.heeds_if_range
        if server.has_ranges and self.headers["Range"] and is_current:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start = int(first) if first else max(len(body) - int(last), 0)
            end = min(int(last) + 1, len(body)) if first and last else len(body)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
            status, body = 206, body[start:end]
        length = {"Content-Length": len(body)}
        self.start(
            status, headers | ({"Transfer-Encoding": "chunked"} if server.is_chunked else length)
        )
        return body

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler=FileHandler):
    """Each GET takes the next of `faults`: a status with headers, or a share of the body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.files_after_cut, server.headers, server.faults = {}, {}, {}, []
        server.has_etags = server.has_ranges = server.heeds_if_range = True
        server.is_chunked, server.bytes_sent, server.ranges = False, 0, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
