"""A folder served as a web server, an S3 store and a Google store would, on loopback."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

SECRET = "s3cr3t"


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        path, query = urlsplit(self.path)[2:4]
        file = self.server.folder / unquote(path).rpartition("/")[2]
        if path.startswith("/signed/") and (query != f"key={SECRET}" or self.command == "HEAD"):
            return self.answer(403)
        if path.startswith("/away/"):
            return self.answer(302, Location=f"{self.server.elsewhere}/{file.name}?{query}")
        if not file.is_file():
            return self.answer(404)
        content, version = file.read_bytes(), str(file.stat().st_mtime_ns)
        if "/storage/v1/" in path and "alt=media" not in query:
            about = {
                "kind": "storage#object",
                "bucket": "bucket",
                "name": file.name,
                "etag": version,
            }
            return self.answer(200, json.dumps(about | {"size": str(len(content))}).encode())
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted or path.startswith("/whole/"):
            return self.answer(200, content, ETag=version)
        start, end = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
        place = {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}", "ETag": version}
        self.answer(206, content[start:end], **place)

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.server.sent.append(len(body) if self.command == "GET" else 0)
        if self.command == "GET":
            self.wfile.write(body)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *message):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.sent = folder, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
