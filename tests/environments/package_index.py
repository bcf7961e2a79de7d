"""A package index on loopback, with wheels that hold one constant."""

import base64
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def write_wheel(folder, name, version, content=""):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    file = folder / f"{name}-{version}-py3-none-any.whl"
    files = {
        f"{name}.py": f"SAYS = {content or version!r}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(file, "w") as wheel:
        for inner, text in files.items():
            # With no date, the same wheel finds its environment in the cache again.
            wheel.writestr(zipfile.ZipInfo(inner), text)
    return file


class PackageIndex(ThreadingHTTPServer):
    # "user:password", if the index is to ask for them.
    credentials = None

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.requests = folder, []
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def add(self, name, version):
        return write_wheel(self.folder / "simple" / name.replace("_", "-"), name, version)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append(self.path)
        wanted = self.server.credentials
        if wanted and self.headers["Authorization"] != _basic(wanted):
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *arguments):
        pass


def _basic(credentials):
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"
