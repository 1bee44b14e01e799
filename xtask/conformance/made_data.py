"""Small data for the tests of the Python package."""

import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "fixtures/release-1"


def make(folder: Path) -> None:
    """`train.bin` has 96 rows of 8 tokens, and row r starts with the id 8r."""
    np.arange(96 * 8 + 1, dtype="<u2").tofile(folder / "train.bin")
    shutil.copytree(RELEASED / "scenes", folder / "scenes")
    shutil.copy(RELEASED / "screen.h5ad", folder)


class StallingStore(ThreadingHTTPServer):
    """One file, as an object of S3. Requests hang while `answers` is clear."""

    def __init__(self, path: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.path = path
        # A process looks at each place once, so each store has a bucket of its own.
        self.url = f"s3://data-{self.server_port}/train.bin"
        self.answers = threading.Event()
        self.answers.set()
        self.has_stalled = threading.Event()
        endpoint = f"http://127.0.0.1:{self.server_port}"
        self.variables = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.answers.set()
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    server: StallingStore

    def do_GET(self) -> None:
        if not self.server.answers.is_set():
            self.server.has_stalled.set()
            self.server.answers.wait()
        if "list-type" in self.path:
            self.reply(200, b"<ListBucketResult></ListBucketResult>")
        elif not self.path.endswith("/train.bin"):
            self.reply(404, b"")
        elif asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            whole = self.server.path.read_bytes()
            start, last = int(asked[1]), min(int(asked[2]), len(whole) - 1)
            self.reply(206, whole[start : last + 1], f"bytes {start}-{last}/{len(whole)}")
        else:
            self.reply(200, self.server.path.read_bytes())

    do_HEAD = do_GET

    def reply(self, status: int, body: bytes, content_range: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
