"""How to run Ollama."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.servers.base import Control, ServerAccess, StoredModel
from pytest_servecheck.servers.ollama.control import OllamaControl
from pytest_servecheck.servers.ollama.modelfile import NAME
from pytest_servecheck.servers.ollama.stored import files_for, metadata_of, models_within
from pytest_servecheck.servers.text.kind import TextServer
from pytest_servecheck.servers.text.model_paths import model_paths
from pytest_servecheck.servers.text.stored import stored

# The generator's template in Go's language, since Ollama runs no Jinja.
_TEMPLATE = """{{ if .Tools }}<|im_start|>system
<tools>{{ range .Tools }}
{{ . }}{{ end }}
</tools><|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
# By default it answers one request at a time, and no batch would form.
_FOR_THE_ZOO = {"OLLAMA_NUM_PARALLEL": "4"}


class Ollama(TextServer):
    name = package = program = "ollama"
    title = "Ollama"
    folder = Path(__file__).parent
    ports = MappingProxyType({"http": 11434})
    official_image = "ollama/ollama:{release}"
    example_release = "0.24.0"
    version_at = ("/api/version", "version")
    variables = ("OLLAMA_",)
    gpu_line = re.compile(r'(?i)msg="inference compute".* library=(?:cuda|rocm|vulkan)')
    loads_at_start = False
    log_noise = re.compile(r"(?m)^\[GIN\] .*\| 20[01] \|.*")

    def text_layout(self, model: TextModel) -> Files:
        lines = ["FROM ./model.gguf", "PARAMETER num_thread 1"]
        lines += [f'TEMPLATE """{_TEMPLATE}"""'] * (model.task == "generation")
        return {"model.gguf": model.gguf(), NAME: "".join(f"{line}\n" for line in lines).encode()}

    def find_models(self, repository: Path) -> Mapping[str, StoredModel]:
        paths = model_paths(repository, models_within)
        return {name: stored(path, files_for(path), metadata_of) for name, path in paths.items()}

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        added = {} if options.release_defaults else _FOR_THE_ZOO
        state = self.state_folder(target, site)
        # With its cloud on, it asks its maker for models to recommend.
        defaults = {"OLLAMA_NO_CLOUD": "1", **added}
        spec = self.program_spec(
            target, site, options, progress, arguments=("serve",), defaults=defaults
        )
        # These come last: it keeps a key in HOME, and prunes the store that it is given.
        ours = {
            "OLLAMA_HOST": f"{site.host}:{site.ports['http']}",
            "OLLAMA_MODELS": f"{state}/models",
            "HOME": state,
        }
        flags = tuple(f"{name}={value}" for name, value in added.items())
        return replace(spec, env={**spec.env, **ours}, added_flags=flags)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        return OllamaControl(self.version_of(http, access.target), http)
