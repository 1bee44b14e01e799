"""Token files in object storage, over TLS, with 30 ms added to each round trip.

    remote.py serve PEM DIR...     serves each as s3://data/NAME, writes its authority to PEM, and prints the endpoint
    remote.py time ENDPOINT FILE   downloads flat/train.bin into FILE, and trusts the authority in SSL_CERT_FILE

`time` prints one JSON object. It is a plain parallel download, by default over 16 connections in ranges of 8 MiB.
"""

import argparse
import functools
import http.client
import json
import os
import random
import socket
import ssl
import sys
import tempfile
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import trustme
from s3_server import BUCKET, KEYS, Proxy, Seaweed

DELAY_S = 0.03
KEY = "flat/train.bin"


class TlsProxy(Proxy):
    """It cannot tell where an encrypted request begins, so it delays whatever the client has sent at once."""

    def pass_requests(self, client: socket.socket, server: socket.socket, is_cut: threading.Event) -> None:
        while client.recv(1, socket.MSG_PEEK):
            time.sleep(self.delay_s)
            server.sendall(client.recv(1 << 16))


def serve(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(args.authority)
        certificate = Path(folder) / "server.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        server = Seaweed(Path(folder), certificate)
        try:
            for path in (path for served in args.dirs for path in served.iterdir()):
                key = f"{path.parent.name}/{path.name}"
                server.when_ready(functools.partial(server.client.upload_file, str(path), BUCKET, key))
            proxy = TlsProxy(server.ports["s3.port.https"], DELAY_S)
            print(proxy.endpoint.replace("http:", "https:"), flush=True)
            sys.stdin.read()
        finally:
            server.kill()


def measure(args: argparse.Namespace) -> None:
    keys = {name.lower(): value for name, value in KEYS.items()}
    client = boto3.client("s3", endpoint_url=args.endpoint, region_name="us-east-1", **keys)
    url = urllib.parse.urlsplit(client.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": KEY}))
    size = client.head_object(Bucket=BUCKET, Key=KEY)["ContentLength"]
    own = threading.local()
    tls = ssl.create_default_context()

    def connect() -> None:
        own.connection = http.client.HTTPSConnection(url.netloc, context=tls)
        own.buffer = memoryview(bytearray(args.range_bytes))

    def fetch(start: int) -> int:
        wanted = {"Range": f"bytes={start}-{min(start + args.range_bytes, size) - 1}"}
        own.connection.request("GET", f"{url.path}?{url.query}", headers=wanted)
        length = own.connection.getresponse().readinto(own.buffer)
        return os.pwrite(file.fileno(), own.buffer[:length], start)

    starts = list(range(0, size, args.range_bytes))
    if args.shuffled:
        random.Random(0).shuffle(starts)
    start = time.perf_counter()
    with args.file.open("xb") as file, ThreadPoolExecutor(args.connections, initializer=connect) as pool:
        fetched = sum(pool.map(fetch, starts))
    seconds = time.perf_counter() - start
    args.file.unlink()
    assert fetched == size, f"{fetched} bytes of {size} came"
    print(json.dumps({"tokens_per_s": size / 2 / seconds}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    served = verbs.add_parser("serve")
    served.add_argument("authority", type=Path)
    served.add_argument("dirs", type=Path, nargs="+")
    timed = verbs.add_parser("time")
    timed.add_argument("endpoint")
    timed.add_argument("file", type=Path)
    timed.add_argument("--connections", type=int, default=16)
    timed.add_argument("--range-bytes", type=int, default=8 << 20)
    timed.add_argument("--shuffled", action="store_true", help="take the ranges in a random order, as training does")
    args = parser.parse_args()
    {"serve": serve, "time": measure}[args.verb](args)
