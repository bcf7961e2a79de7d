"""How to run llama-server."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.model_zoo.counting_bert import EMBEDDER
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.messages import Health
from pytest_servecheck.protocols.text.client import TextClient
from pytest_servecheck.servers.text.kind import TextServer
from pytest_servecheck.servers.text.model_paths import is_gguf

_SLOTS = 4


class _Client(TextClient):
    def live(self) -> Health:
        """Older releases list their model while it is still loading."""
        return self._health("/health")


class LlamaCpp(TextServer):
    name = "llamacpp"
    title = package = "llama.cpp"
    folder = Path(__file__).parent
    ports = MappingProxyType({"http": 8080})
    official_image = "ghcr.io/ggml-org/llama.cpp:server-cuda-b{release}"
    program = "llama-server"
    release = re.compile("b?([0-9]{1,6})")
    example_release, lowest_release = "9222", "1000"
    version_at = ("/props", "build_info")
    variables = ("LLAMA_",)
    reserved_flags = frozenset(
        {
            "--host",
            "--port",
            "-m",
            "--model",
            "-mu",
            "--model-url",
            "-hf",
            "--hf-repo",
            "-a",
            "--alias",
        }
    )
    # Later releases say only which devices they found, and fill those by default.
    gpu_line = re.compile(r"offloaded [1-9][0-9]*/[0-9]+ layers to GPU|- (?:CUDA|Vulkan|ROCm)0 +:")

    def client(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> TextClient:
        # An idle connection holds one of its few threads for 5 s, and its end races with a reuse.
        closing = replace(endpoint, headers={**endpoint.headers, "Connection": "close"})
        return _Client(closing, transport, timeout_s)

    def text_layout(self, model: TextModel) -> Files:
        return {"model.gguf": model.gguf()}

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        name, files = self.model_to_start_with(options)
        file = min((each for each in files if is_gguf(Path(each))), default=None)
        if file is None:
            raise BadInput(
                f"{name} is no GGUF file, and llama.cpp reads nothing else.",
                "Convert it with llama.cpp's convert_hf_to_gguf.py.",
            )
        arguments = (
            *("--host", site.host, "--port", str(site.ports["http"])),
            *("--model", f"{site.repository}/{name}/{file}", "--alias", name),
            *["--embeddings"] * options.embeds,
        )
        added = () if options.release_defaults else _zoo_flags(options.embeds)
        defaults = {"LLAMA_OFFLINE": "1", "LLAMA_CACHE": self.state_folder(target, site)}
        if target.in_container:
            # The maker's image has the program in /app, which is not on its PATH.
            defaults["PATH"] = f"{site.env.get('PATH', '/usr/local/bin:/usr/bin:/bin')}:/app"
        spec = self.program_spec(
            target, site, options, progress, arguments=(*arguments, *added), defaults=defaults
        )
        return replace(spec, added_flags=added, staged={name: files})


def _zoo_flags(embeds: bool) -> tuple[str, ...]:
    """Older releases need these for tool calls, for batches and for a GPU."""
    context = _SLOTS * (EMBEDDER if embeds else GENERATOR).context
    sizes = ("--parallel", str(_SLOTS), "--ctx-size", str(context))
    return ("--jinja", *sizes, "--threads", "1", "--gpu-layers", "99")
