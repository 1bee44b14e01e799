"""SeaweedFS on free loopback ports, and a proxy before it that delays, counts and breaks requests."""

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import boto3.exceptions
import botocore.config
import botocore.exceptions

KEYS = {"AWS_ACCESS_KEY_ID": "test-key-id", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
BUCKET = "data"
SERVICES = ("master", "volume", "filer", "s3")
FAILURES = (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError, boto3.exceptions.Boto3Error)
PIPE_BYTES = 1 << 20


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


class Seaweed:
    """It keeps its ports and its objects through a kill.

    Given a PEM file with a key and its certificate, it also speaks TLS, on the port `ports["s3.port.https"]`.
    """

    def __init__(self, folder: Path, certificate: Path | None = None):
        self.folder = folder
        self.certificate = certificate
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        if certificate:
            names.append("s3.port.https")
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = self.ports["s3.port"]
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        )
        self.start()
        self.when_ready(lambda: self.client.create_bucket(Bucket=BUCKET))
        self.wait_for_writes()

    def start(self) -> None:
        flags = [f"-{name}={port}" for name, port in self.ports.items()]
        flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
        flags += [f"-dir={self.folder}", "-volume.max=99", "-master.volumeSizeLimitMB=1024"]
        if self.certificate:
            flags += [f"-s3.cert.file={self.certificate}", f"-s3.key.file={self.certificate}"]
        command = [str(Path(sys.executable).with_name("weed")), "server", *flags]
        self.process = subprocess.Popen(command, env=KEYS, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def when_ready(self, request: Callable[[], object]) -> None:
        for _ in range(600):
            with contextlib.suppress(*FAILURES):
                request()
                return
            time.sleep(0.1)
        request()

    def wait_for_writes(self) -> None:
        self.put("ready", bytes(4096))

    def put(self, key: str, data: bytes) -> None:
        """For its first 20 s the server may fail a write."""
        self.when_ready(lambda: self.client.put_object(Bucket=BUCKET, Key=key, Body=data))

    def upload(self, folder: Path, prefix: str) -> str:
        """Gives the copy's URL."""
        files = [path for path in folder.rglob("*") if path.is_file()]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda path: self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes()), files))
        return f"s3://{BUCKET}/{prefix}"

    def keys(self, prefix: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", [])]


class Proxy:
    """`fault` is given each request's number and first line, and names what happens to it, or None.

    A fault is a status such as "503", "cut" (the reply ends after 600 bytes), "drop" or "slow" (a second).
    """

    def __init__(self, port: int, delay_s: float = 0):
        self.server_port = port
        self.delay_s = delay_s
        self.fault: Callable[[int, str], str | None] = lambda number, line: None
        self.requests: list[str] = []
        self.replies: list[int] = []
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.endpoint = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=(self.listener.accept()[0],), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            is_cut = threading.Event()
            replies = threading.Thread(target=self.pass_replies, args=(server, client, is_cut), daemon=True)
            replies.start()
            try:
                self.pass_requests(client, server, is_cut)
            finally:
                server.shutdown(socket.SHUT_RDWR)
                replies.join()

    def pass_requests(self, client: socket.socket, server: socket.socket, is_cut: threading.Event) -> None:
        while data := client.recv(1 << 16):
            fault = (
                self.meet(data) if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")) else None
            )
            if fault and fault.isdigit():
                # As real servers do, it quotes the request.
                body = b"<Error><Code>Planted</Code>" + data + b"</Error>"
                head = f"HTTP/1.1 {fault} Planted\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
                client.sendall(head.encode() + body)
            if fault and fault not in ("cut", "slow"):
                return
            if fault == "cut":
                is_cut.set()
            server.sendall(data)

    def meet(self, request: bytes) -> str | None:
        line = request.partition(b"\r\n")[0].decode()
        self.requests.append(line)
        fault = self.fault(len(self.requests), line)
        time.sleep(self.delay_s + (fault == "slow"))
        return fault

    def pass_replies(self, server: socket.socket, client: socket.socket, is_cut: threading.Event) -> None:
        """Through a pipe, so that the bytes cost Python nothing."""
        reader, writer = os.pipe()
        with contextlib.suppress(OSError):
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        with contextlib.suppress(OSError):
            while left := os.splice(server.fileno(), writer, PIPE_BYTES):
                if is_cut.is_set():
                    client.sendall(os.read(reader, 600))
                    break
                self.replies.append(left)
                while left:
                    left -= os.splice(reader, client.fileno(), left)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
        os.close(reader)
        os.close(writer)
