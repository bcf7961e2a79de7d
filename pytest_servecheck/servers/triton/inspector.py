"""Triton, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.inspector import Deduction, Inspector
from pytest_servecheck.diagnosis.subject import Findings, Setup, Subject
from pytest_servecheck.servers.triton.config_file import CONFIG_FILE
from pytest_servecheck.servers.triton.inspect import contents, layout, python
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject, release_in
from pytest_servecheck.servers.triton.releases import (
    NEWEST,
    RELEASES,
    find_release,
    release_of_server,
)

if TYPE_CHECKING:
    from pytest_servecheck.core.target import Target
    from pytest_servecheck.diagnosis.case import Case

_IMAGE_TAG = re.compile(r"tritonserver:(\d\d\.\d\d)-")


class TritonInspector(Inspector):
    is_default = True
    newest = NEWEST.version
    target_hint = "Add --target=triton:YY.MM to check them against a release."
    config_file = CONFIG_FILE
    batch_setting = f"max_batch_size in {CONFIG_FILE}"

    symptoms = Path(__file__).with_name("symptoms")
    more_logging = "Triton logs more with --log-verbose=1."
    model_lines = (
        r"(?:failed to load|[Mm]odel directory|[Ee]nsemble) '([^'\n]{1,200})'",
        r"\| (\S+) +\| \d+ +\| UNAVAILABLE",
        r"(?:[Mm]odel instance|[Ss]tub process|request\(s\) for model) "
        r"'([^'\n]{1,200}?)(?:_\d+){1,2}'",
        r"(?:[Ii]n|argument:) ensemble ([^\s,]+)(?:,| contains| allows)",
    )
    failed_load_lines = ("failed to load '|UNAVAILABLE|Poll failed",)
    # All but the last are from a machine with no GPU.
    harmless_lines = (
        "Unable to allocate pinned system memory|CudaDriverHelper has not been initialized",
        "Cannot get CUDA device count|unable to get number of CUDA devices",
        "CUDA memory pool disabled|Failed to allocate CUDA memory",
        "DCGM unable to start|unable to (?:get|initialize) (?:NVML|power|energy)",
        r"unable to create stream for \S+: (?:CUDA driver version|no CUDA-capable)",
        r"\| exit.on.error",
    )
    understated_lines = ("Failed to (?:pre)?initialize Python stub|Infer failed",)
    refers_to_log = "failed to poll"
    # The Python backend, and those that a local server hosts on it.
    own_code = (r"/backends/(?:python|onnxruntime|pytorch|tensorflow|paddle|vllm)/",)
    defects = Path(__file__).with_name("defects")

    image_name = r"triton(-?(inference-)?server)?"
    command = "tritonserver"
    # NVIDIA's clients, and its base for building a server, share the server's name.
    other_images = r"-(client)?sdk\b|-py3-min\b"
    image_tag = "(.+)-py3"
    managed_flags = (
        r"--(model-(repository|store|control-mode)|load-model|repository-poll|exit-on-error"
        r"|allow-(http|grpc|sagemaker|vertex)|[\w-]*(port|address|metrics|ssl|restricted)\b"
        r"|log-file|trace)"
    )
    portable_flags = (
        r"--(backend-config|strict-|disable-auto-complete|log-(verbose|info|warning|error)"
        r"|exit-timeout-secs|http-thread-count|pinned-memory-pool|rate-limit)"
    )
    model_files = (CONFIG_FILE,)
    version_files = tuple(
        f"model.{kind}" for kind in ("graphdef", "onnx", "plan", "pt", "py", "savedmodel", "xml")
    )

    def release_of(self, target: Target) -> str:
        tag = _IMAGE_TAG.search(target.what)
        release = find_release(tag[1] if tag else target.what)
        if release is None and target.how in ("release", "local") and not target.binary:
            raise BadInput(
                f"{target.what!r} is not one Triton release.",
                f"Name one from {RELEASES[0]} on, by tag or by version.",
            )
        return release.tag if release else ""

    def release_called(self, version: str) -> str:
        release = find_release(version) or release_of_server(version)
        return release.tag if release else ""

    def version_in(self, setup: Setup) -> str:
        release = find_release(setup.release)
        return release.version if release else ""

    def checked_against(self, setup: Setup) -> str:
        is_known = setup.release and setup.stock_image
        return f"the image of Triton {release_in(setup)}" if is_known else ""

    def check_model(self, model: Subject) -> Findings:
        return contents.check_model(model)

    def check_export(self, model: Subject, path: Path) -> Findings:
        return contents.check_export(TritonSubject(model.folder, model.setup), path)

    def check_together(self, repository: Subject, folders: Sequence[Path]) -> Iterable[Finding]:
        found = python.check_regions(repository, folders) if len(folders) > 1 else ()
        return [replace(each, model=None) for each in found]

    def check_strays(self, repository: Subject) -> Iterable[Finding]:
        return layout.check_strays(repository)

    def check_stack(self, model: Subject, *, runs_in_python: bool) -> Iterable[Finding]:
        return python.check_numpy(model) if runs_in_python else ()

    def deductions(self) -> Mapping[str, Deduction]:
        from pytest_servecheck.servers.triton.inspect.deductions import DEDUCTIONS

        return DEDUCTIONS

    def check_log(self, case: Case) -> Iterable[Finding]:
        from pytest_servecheck.servers.triton.inspect.deductions import crash_in_re2

        return crash_in_re2(case)
