"""TensorFlow Serving, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.artifacts.files import is_present
from pytest_servecheck.artifacts.saved_model import GRAPH_FILE
from pytest_servecheck.diagnosis.checks.layout import subfolders
from pytest_servecheck.diagnosis.checks.paddle import programs_in
from pytest_servecheck.diagnosis.inspector import Deduction, Inspector, has_config
from pytest_servecheck.diagnosis.subject import Findings, Setup, Subject
from pytest_servecheck.servers.tfserving.config import TFLITE_FILE
from pytest_servecheck.servers.tfserving.releases import RELEASES, version_of

if TYPE_CHECKING:
    from pytest_servecheck.core.target import Target


class ServingInspector(Inspector):
    newest = RELEASES[-1]

    symptoms = Path(__file__).with_name("symptoms")
    more_logging = "TensorFlow Serving logs more with TF_CPP_MAX_VLOG_LEVEL=1 in its environment."
    model_lines = (
        r"\{name: (\S+) version",
        r"[Ss]ervable (?!not )(\S+) found",
        r"for request: (?:Latest|Specific)\(([^,)\s]+)",
    )
    failed_load_lines = (r"\} failed",)
    defects = Path(__file__).with_name("defects")

    image_name = r"tensorflow[/-]serving|tf-?serving"
    command = "tensorflow_model_server"
    # A file that a flag names is in production's container, and not in ours.
    managed_flags = r"--(\w*port|model_(name|base_path|config_file)|\w+_file\b|\w*socket)"
    version_files = (GRAPH_FILE, TFLITE_FILE)

    def expected_stack(self, target: Target) -> Mapping[str, str]:
        version = version_of(target.what) if target.how == "release" else None
        return {"tensorflow": version} if version else {}

    def version_in(self, setup: Setup) -> str:
        return setup.stack.get("tensorflow", "")

    def owns_model(self, folder: Path) -> bool:
        has_graph = is_present(folder / GRAPH_FILE) or any(
            is_present(each / name) for each in subfolders(folder) for name in self.version_files
        )
        return has_graph and not (has_config(folder) or programs_in(folder))

    def check_model(self, model: Subject) -> Findings:
        from pytest_servecheck.servers.tfserving.inspect.versions import check_model

        return check_model(model)

    def check_export(self, model: Subject, path: Path) -> Findings:
        from pytest_servecheck.servers.tfserving.inspect.exports import check_export

        return check_export(model, path)

    def deductions(self) -> Mapping[str, Deduction]:
        from pytest_servecheck.servers.tfserving.inspect.deductions import DEDUCTIONS

        return DEDUCTIONS
