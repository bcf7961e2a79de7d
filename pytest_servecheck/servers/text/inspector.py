"""The base of a text server's inspector."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder, uncluttered
from pytest_servecheck.diagnosis.inspector import Inspector, has_config
from pytest_servecheck.diagnosis.subject import Findings, Subject


def _has_weights(file: Path) -> bool:
    return file.suffix in (".safetensors", ".bin")


class TextInspector(Inspector):
    finds_its_models = serves_text = True
    joins_flags = False
    target_hint = "Name the server with --target, since each reads a model's settings its own way."

    def is_mine(self, path: Path) -> bool:
        """With no target: whether this file or folder shows that it is meant for this server."""
        return False

    def models_within(self, folder: Path) -> list[Path]:
        from pytest_servecheck.servers.text.model_paths import weights_in

        return weights_in(folder)

    def text_models_in(self, folder: Path) -> list[Path]:
        """A folder with no weights is a tokenizer."""
        found = self.models_within(folder)
        return [
            each
            for each in found
            if not is_folder(each) or any(map(_has_weights, uncluttered(each)))
        ]

    def check_text_model(self, model: Subject) -> Findings:
        """The subject's `folder` is the model's file or folder."""
        from pytest_servecheck.servers.text.inspect import check_weights

        return check_weights(model)

    def owns_path(self, path: Path) -> bool:
        inner = uncluttered(path) if is_folder(path) else []
        if any(map(has_config, [path, *filter(is_folder, inner)])):
            return False
        below = [file for each in filter(is_folder, inner) for file in uncluttered(each)]
        return any(map(self.is_mine, [path, *inner, *(e for e in below if not is_folder(e))]))

    def owns_model(self, folder: Path) -> bool:
        return False

    def check_model(self, model: Subject) -> Findings:
        return self.check_text_model(model)

    def check_export(self, model: Subject, path: Path) -> Findings:
        from pytest_servecheck.servers.text.model_paths import model_paths

        for each in model_paths(path, self.models_within).values():
            subject = Subject(each, model.setup)
            yield from subject.guarded(self.check_text_model(subject))
