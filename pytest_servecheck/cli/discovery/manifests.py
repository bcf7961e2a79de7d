"""The images in YAML: Compose files, Kubernetes manifests, Kustomize and Helm."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from pytest_servecheck.cli.discovery.files import read_text
from pytest_servecheck.cli.discovery.images import Image, Recipe, substitute
from pytest_servecheck.core.errors import BadInput

_IMAGE_LINE = re.compile(r"""(?m)^[ \t-]*image:[ \t]*["']?([^"'#\n]+)""")
_TEMPLATE = re.compile(r"\{\{|\{%")


@dataclass(frozen=True)
class Build:
    """A Compose service that is built from a Dockerfile."""

    dockerfile: Path
    arguments: Mapping[str, str]
    stage: str
    command: str
    env: Mapping[str, str | None]
    recipe: Recipe


@dataclass
class Manifest:
    images: list[Image] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    # The names of the images for which a kustomization puts others.
    replaced: set[str] = field(default_factory=set)


def read_manifest(file: Path) -> Manifest:
    """Raises BadInput."""
    text, found = read_text(file), Manifest()
    if not re.search(r"(?i)image|build|repository", text):
        return found
    try:
        documents = _parse(text, file)
    except BadInput:
        if not _TEMPLATE.search(text):
            raise
        # A template is no YAML. What it leaves open, the chart's values give.
        images = (Image(each.strip(), file) for each in _IMAGE_LINE.findall(text))
        return Manifest([each for each in images if each.is_complete])
    is_compose = any(isinstance(each, dict) and "services" in each for each in documents)
    values = _dotenv(file.parent / ".env") if is_compose else {}
    services = (e["services"] for e in documents if isinstance(e, dict) and "services" in e)
    names = {id(own): name for e in services if isinstance(e, dict) for name, own in e.items()}
    for table in _tables(documents):
        if is_compose and (build := _build(table, names.get(id(table), ""), file, values)):
            found.builds.append(build)
        elif "newTag" in table or "newName" in table:
            found.replaced.add(_text(table, "name"))
            name = _text(table, "newName") or _text(table, "name")
            found.images.append(Image(_joined(name, _text(table, "newTag"), table), file))
        elif reference := _reference(table, file):
            image = Image(substitute(reference, values), file, _command(table), env=_env(table))
            found.images.append(image)
    return found


def _parse(text: str, file: Path) -> list[Any]:
    try:
        # This loader builds nothing but text, lists and tables: the tag 24.10 stays "24.10".
        return list(yaml.load_all(text, yaml.BaseLoader))
    except (RecursionError, yaml.YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", at line {mark.line + 1}" if mark else ""
        raise BadInput(f"{file} was not read: it is not valid YAML{place}.") from None


def _tables(documents: list[Any]) -> Iterator[dict[str, Any]]:
    """Each one once, however many aliases it has."""
    seen, due = set(), [documents]
    while due:
        node: Any = due.pop()
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            due += reversed(node.values() if isinstance(node, dict) else node)
            if isinstance(node, dict):
                yield node


def _reference(table: Mapping[str, Any], file: Path) -> str:
    if name := _text(table, "repository"):
        registry = _text(table, "registry")
        name = f"{registry}/{name}" if registry else name
        return _joined(name, _text(table, "tag") or _app_version(file), table)
    name = _text(table, "image") or _text(table, "imageName")
    tag = _text(table, "tag") or _text(table, "imageTag")
    return name and _joined(name, tag, table)


def _joined(name: str, tag: str, table: Mapping[str, Any]) -> str:
    has_tag, digest = ":" in name.rpartition("/")[2], _text(table, "digest")
    return name + f":{tag}" * bool(tag and not has_tag) + f"@{digest}" * bool(digest)


def _app_version(values_file: Path) -> str:
    """By custom, the tag of a chart whose values leave it empty."""
    chart = values_file.with_name("Chart.yaml")
    return _text(next(_tables(_parse(read_text(chart), chart)), {}), "appVersion")


def _build(
    service: Mapping[str, Any], called: str, file: Path, values: Mapping[str, str]
) -> Build | None:
    build = service.get("build")
    build = {"context": build} if isinstance(build, str) else build
    if not isinstance(build, dict):
        return None
    given = build.get("args")
    if not isinstance(given, dict):
        given = dict(word.partition("=")[::2] for word in _words(given))
    # One with no value takes the variable of its name.
    texts = {name: _text(given, name) or values.get(name, "") for name in given}
    context, name, stage = (
        substitute(_text(build, key), values) for key in ("context", "dockerfile", "target")
    )
    arguments = {name: substitute(text, values) for name, text in texts.items() if text}
    dockerfile = file.parent / context / (name or "Dockerfile")
    # Each commit's own file gives the build its arguments, none of which is copied.
    command = ("docker", "buildx", "bake", f"--file={file.name}", "--load", called, "--set=*.tags=")
    recipe = Recipe(
        command, file.parent, (file, file.with_name(".env"), dockerfile, file.parent / context)
    )
    return Build(dockerfile, arguments, stage, _command(service), _env(service), recipe)


def _command(table: Mapping[str, Any]) -> str:
    parts = (table.get(key) for key in ("entrypoint", "command", "args"))
    texts = (each if isinstance(each, str) else shlex.join(_words(each)) for each in parts)
    return " ".join(filter(None, map(str.strip, texts)))


def _env(table: Mapping[str, Any]) -> dict[str, str | None]:
    """Compose's or Kubernetes'. `.env` fills in nothing here, since that is where secrets lie."""
    given = table.get("environment") or table.get("env")
    pairs: list[tuple[str, Any]] = list(given.items()) if isinstance(given, dict) else []
    for each in given if isinstance(given, list) else ():
        if isinstance(each, dict):
            pairs.append((_text(each, "name"), each.get("value")))
        elif isinstance(each, str):
            pairs.append(each.partition("=")[::2])
    return {name: text if text and isinstance(text, str) else None for name, text in pairs}


def _dotenv(file: Path) -> dict[str, str]:
    entries = dotenv_values(stream=io.StringIO(read_text(file)), interpolate=False)
    return {name: text for name, text in entries.items() if text is not None}


def _text(table: Mapping[str, Any], key: str) -> str:
    value = table.get(key)
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""


def _words(value: object) -> list[str]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]
