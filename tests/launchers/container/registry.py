"""An image registry on loopback, from which the real daemon pulls."""

import gzip
import hashlib
import io
import json
import os
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_TYPE = "application/vnd.docker.{}"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def tar_of(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size, header.mode = len(content), 0o755
            tar.addfile(header, io.BytesIO(content))
    return archive.getvalue()


class Registry(ThreadingHTTPServer):
    """Has `public:1` (3 MB, and no server), `foreign:1`, `arm-only:1` and `private:1`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.contents = {"/v2/": ("application/json", b"{}")}
        self.manifest = self._add_image("public", "amd64", {"filler": os.urandom(3_000_000)})
        program = bytearray(Path("/bin/true").read_bytes())
        # The ELF header's e_machine. No emulator is registered for this one, Motorola's 88000.
        program[18:20] = (5).to_bytes(2, "little")
        self._add_image("foreign", "arm64", {"bin/tritonserver": program})
        for_arm = {**self.manifest, "platform": {"architecture": "arm64", "os": "linux"}}
        self._add("arm-only/manifests", "distribution.manifest.list.v2+json", manifests=[for_arm])

    def _add_image(self, name, architecture, files):
        layer, blobs = tar_of(files), f"{name}/blobs"
        rootfs = {"type": "layers", "diff_ids": [digest(layer)]}
        config = {"architecture": architecture, "os": "linux", "config": {}, "rootfs": rootfs}
        return self._add(
            f"{name}/manifests",
            "distribution.manifest.v2+json",
            config=self._add(blobs, "container.image.v1+json", json.dumps(config).encode()),
            layers=[self._add(blobs, "image.rootfs.diff.tar.gzip", gzip.compress(layer))],
        )

    def _add(self, folder, kind, content=None, **fields):
        kind = _TYPE.format(kind)
        content = content or json.dumps({"schemaVersion": 2, "mediaType": kind, **fields}).encode()
        for name in (digest(content), "1"):
            self.contents[f"/v2/{folder}/{name}"] = (kind, content)
        return {"mediaType": kind, "size": len(content), "digest": digest(content)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(f"{self.command} {self.path}")
        status, code = (
            (401, "UNAUTHORIZED") if "private" in self.path else (404, "MANIFEST_UNKNOWN")
        )
        error = json.dumps({"errors": [{"code": code, "message": code.lower()}]}).encode()
        kind, content = self.server.contents.get(self.path, ("application/json", error))
        self.send_response(200 if self.path in self.server.contents else status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Docker-Content-Digest", digest(content))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
