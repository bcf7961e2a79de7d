"""How to run vLLM."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.text.kind import TextServer
from pytest_servecheck.servers.text.stored import find_stored
from pytest_servecheck.servers.vllm.inspector import folders_first

# By default it reports its use to its maker, and asks the Hub about its model.
_QUIET = dict.fromkeys(("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_OFFLINE"), "1")
# Its workers would meet on the machine's outward address.
_LOOPBACK = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
_STATE = ("VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT", "HF_HOME", "TRITON_CACHE_DIR", "XDG_CACHE_HOME")
# With no compilation, and without taking nearly all memory for the cache.
_ZOO_FLAGS = ("--enforce-eager", "--gpu-memory-utilization", "0.1")
_TOOL_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")


class Vllm(TextServer):
    name = program = "vllm"
    title = "vLLM"
    folder = Path(__file__).parent
    ports = MappingProxyType({"http": 8000})
    official_image = "vllm/vllm-openai:v{release}"
    example_release = "0.32.0"
    version_at = ("/version", "version")
    variables = ("VLLM_",)
    reserved_flags = frozenset({"--host", "--port", "--model", "--served-model-name"})
    # It imports torch in three processes, and may compile the model.
    start_timeout_s = 900
    image_needs_gpu = True
    gpu_line = re.compile(r"device_config=cuda\b")

    def text_layout(self, model: TextModel) -> Files:
        return model.folder()

    def find_models(self, repository: Path) -> Mapping[str, StoredModel]:
        return find_stored(repository, folders_first)

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        name, files = self.model_to_start_with(options)
        if "config.json" not in files:
            raise BadInput(
                f"{name} is no Hugging Face folder, which is what vLLM is given.",
                "Name the folder that has the model's config.json.",
            )
        arguments = (
            *("serve", f"{site.repository}/{name}", "--served-model-name", name),
            *("--host", site.host, "--port", str(site.ports["http"])),
        )
        added: tuple[str, ...] = ()
        if not options.release_defaults:
            added = _ZOO_FLAGS if options.embeds else (*_ZOO_FLAGS, *_TOOL_FLAGS)
        state = self.state_folder(target, site)
        defaults = {**_QUIET, **_LOOPBACK, **dict.fromkeys(_STATE, state)}
        spec = self.program_spec(
            target, site, options, progress, arguments=(*arguments, *added), defaults=defaults
        )
        return replace(spec, added_flags=added, staged={name: files})
