"""MLServer, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder
from pytest_servecheck.diagnosis.inspector import has_config
from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.mlserver.entries import MODEL_SETTINGS, SERVER_SETTINGS, find_entries
from pytest_servecheck.servers.packaged.inspector import PackagedInspector

# With no target, a model's settings are looked for this far down: NAME/VERSION/.
_USUAL_DEPTH = 2


class MLServerInspector(PackagedInspector):
    pins = Path(__file__).with_name("pins")
    target_hint = "Add --target=mlserver+local:1.7 to check them against its packages."

    symptoms = Path(__file__).with_name("symptoms")
    more_logging = "MLServer logs more unless `debug` is off, in settings.json or MLSERVER_DEBUG."
    model_lines = (
        r"specified for model (\S+) \(",
        r"Failed load model settings at .*?/([^/]+)/(?:\d+/)?model-settings",
    )
    own_code = (r"-packages/mlserver\w*/|/bin/mlserver$",)
    defects = Path(__file__).with_name("defects")

    image_name = "mlserver"
    command = "mlserver start"
    managed_variables = r"MLSERVER_(MODELS_DIR|HOST|\w*PORT)"
    server_files = (SERVER_SETTINGS,)
    model_files = (MODEL_SETTINGS, *PackagedInspector.model_files)

    def owns_path(self, path: Path) -> bool:
        if not is_folder(path):
            return path.name in (MODEL_SETTINGS, SERVER_SETTINGS)
        entries = find_entries(path, _USUAL_DEPTH)
        return bool(entries) and not any(has_config(each.folder) for each in entries)

    def check_model(self, model: Subject) -> Findings:
        from pytest_servecheck.servers.mlserver.inspect.repository import check_repository

        return check_repository(model)
