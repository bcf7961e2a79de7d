"""What to run: the settings, overlaid with the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.model_settings import GitModels
from pytest_servecheck.core.settings import (
    Settings,
    expand_variables,
    find_settings,
    validate_settings,
)
from pytest_servecheck.core.target import Target, baseline_name, parse_target
from pytest_servecheck.harness.suite import areas_of
from pytest_servecheck.launchers.url import url_endpoints
from pytest_servecheck.report.reading import split_reference
from pytest_servecheck.servers.base import ServerKind, server_kind

DEFAULT_TARGET = "triton+local:2.51"
# Two letters at least, so that a Windows drive is a path.
_SPEC_START = re.compile(r"[\w-]{2,}(\+[^:/]*)?:")


@dataclass(frozen=True)
class PlannedTarget(Target):
    """One release, with the kind of its server. Nothing later looks that up by name."""

    kind: ServerKind = field(kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Plan:
    targets: tuple[PlannedTarget, ...]
    settings: Settings
    settings_file: Path | None
    # The options that a command needs, beside target and rule, to repeat a check.
    repeat_options: Mapping[str, str]
    # A gate's stored report, and the target chosen of it. A live baseline is the first target.
    stored_baseline: tuple[Path, str] | None = None
    # The settings name a baseline, so a command that is to be no gate has to say so.
    gates_by_default: bool = False
    # The commit that a live baseline's models are to come from, in place of their folder.
    committed: GitModels | None = None

    @property
    def keeps_recordings(self) -> bool:
        """For a gate now, or for one that takes the report as its baseline."""
        return self.is_gate or bool(self.settings.report)

    @property
    def is_gate(self) -> bool:
        return bool(self.stored_baseline) or self.targets[0].is_baseline

    def command(self, target: Target) -> list[str]:
        """What checks this target again. A baseline is then checked alone, with its own models."""
        options = dict(self.repeat_options)
        if target.is_baseline and self.committed:
            # A commit's models have no folder that outlasts the run, so the gate is run again.
            return self.command(self.targets[1])
        if target.is_baseline:
            options = {key: text for key, text in options.items() if "baseline" not in key}
            if self.settings.baseline_models or "model_repository" in options:
                models = target.settings.model_repository
                options["model_repository"] = f"--servecheck-models={models}"
            if self.gates_by_default:
                options["baseline"] = "--servecheck-baseline="
        return [
            "pytest",
            "--servecheck",
            f"--servecheck-target={target.as_typed}",
            *options.values(),
        ]


def make_plan(given: Mapping[str, object], folder: Path) -> Plan:
    """`given` holds the command line's options by their keys in the settings."""
    stored, file = find_settings(folder)
    typed = validate_settings(given, folder, "The command line")
    overrides = {key: getattr(typed, key) for key in typed.model_fields_set}
    if overrides.keys() & {"only", "rule"}:
        overrides = {"only": (), "rule": (), **overrides}
    if overrides.pop("stress", None):
        named_targets = {k: v.with_stress(typed.stress) for k, v in stored.targets.items()}
        stored, overrides["targets"] = stored.with_stress(typed.stress), named_targets
    settings = stored.model_copy(update=overrides)
    home = file.parent if file else folder
    named = tuple(name for name in settings.targets if name != settings.baseline)
    specs = settings.target or named or (DEFAULT_TARGET,)
    settings = _with_other_servers(settings, (*specs, settings.baseline))
    targets = [
        target
        for spec in specs
        for target in _resolve(spec, settings, home, folder if typed.target else home)
    ]
    areas = areas_of(*(target.kind for target in targets))
    for area in settings.only:
        if area not in areas:
            raise BadInput(f"{area!r} is not an area.", suggest(area, areas))
    if typed.model_repository:
        # The command line wins over a named target's own models too.
        targets = [with_models(each, typed.model_repository) for each in targets]
    plan = Plan(tuple(dict.fromkeys(targets)), settings, file, _repeat_options(typed))
    plan = replace(plan, gates_by_default=stored.names_baseline)
    if settings.baseline:
        return _with_baseline(plan, typed, home, folder if typed.baseline else home)
    if "baseline" not in overrides and settings.baseline_models:
        return _with_live_baseline(plan, _same_server(plan.targets), settings.baseline_models)
    if "baseline" in overrides and (typed.baseline_models or not stored.names_baseline):
        raise BadInput(
            "--servecheck-baseline is empty, so nothing would be gated.",
            "Name a target or a report. If a variable stands there, it is not set.",
        )
    return plan


def table_name(name: str) -> str:
    """A target NAME=SPEC has the table NAME, and runs SPEC."""
    return name.partition("=")[0]


def _with_other_servers(settings: Settings, specs: Sequence[str]) -> Settings:
    further = {
        each: table.model_copy(update={"spec": each.partition("=")[2]})
        for each in specs
        if each not in settings.targets and (table := settings.targets.get(table_name(each)))
    }
    return settings.model_copy(update={"targets": {**settings.targets, **further}})


def _with_baseline(plan: Plan, typed: Settings, home: Path, origin: Path) -> Plan:
    settings, text = plan.settings, plan.settings.baseline
    path, chosen = split_reference(text, origin)
    if text not in settings.targets and (os.path.lexists(path) or not _SPEC_START.match(text)):
        if typed.baseline_models:
            cause = "A stored baseline has run already, and takes no models."
            raise BadInput(cause, "Leave --servecheck-baseline-models out.")
        options = dict(plan.repeat_options)
        if typed.baseline:
            options["baseline"] = f"--servecheck-baseline={path}{'#' * bool(chosen)}{chosen}"
        return replace(plan, stored_baseline=(path, chosen), repeat_options=options)
    baseline, *others = _resolve(text, settings, home, origin)
    if others:
        raise BadInput(f"The baseline {text} is a range.", "Name one release.")
    # Unlike a candidate, a named baseline keeps its own models: both sides may need their own.
    has_own = text in settings.targets and settings.targets[text].model_repository
    if typed.model_repository and not has_own:
        baseline = with_models(baseline, typed.model_repository)
    return _with_live_baseline(plan, baseline, settings.baseline_models)


def _same_server(targets: Sequence[PlannedTarget]) -> PlannedTarget:
    """The baseline of a gate in which only the models differ."""
    fix = "Name its server with --servecheck-baseline=SPEC."
    if len(targets) > 1:
        cause = f"The baseline's models could run on any of {len(targets)} targets."
        raise BadInput(cause, f"{fix} For no gate, leave SPEC empty.")
    if targets[0].how == "url":
        raise BadInput("A running server cannot serve the baseline's models beside its own.", fix)
    if not targets[0].settings.model_repository:
        cause = "The baseline has models, and the candidate has none."
        raise BadInput(cause, "Name them with --servecheck-models=DIR.")
    return targets[0]


def _with_live_baseline(
    plan: Plan, baseline: PlannedTarget, models: GitModels | Path | str | None
) -> Plan:
    if isinstance(models, GitModels):
        plan = replace(plan, committed=models)
        models = _folder_in_git(baseline, plan.targets, models)
    if models:
        baseline = with_models(baseline, models)
    name = baseline_name(baseline.spec, [target.spec for target in plan.targets])
    return replace(plan, targets=(replace(baseline, baseline_as=name), *plan.targets))


def _folder_in_git(
    baseline: PlannedTarget, candidates: Sequence[PlannedTarget], models: GitModels
) -> Path:
    """The baseline's own, or else the one that its candidates have."""
    if baseline.how == "url":
        cause = f"The baseline is a running server, which would not serve the models of {models}."
        raise BadInput(cause, "Name a release or an image as the baseline.")
    own = baseline.settings.model_repository
    folders = {own} if own else {each.settings.model_repository for each in candidates} - {None}
    if len(folders) > 1:
        raise BadInput(
            f"The candidates have {len(folders)} folders of models, and {models} stands for one.",
            "Gate one target at a time, or give the baseline its own 'model-repository'.",
        )
    if not isinstance(folder := next(iter(folders), None), Path):
        cause = f"{models} is the commit's copy of your models' folder, and no folder is named."
        raise BadInput(cause, "Name it with --servecheck-models=DIR.")
    return folder


def with_models(target: PlannedTarget, repository: Path | str) -> PlannedTarget:
    chosen = {"model_repository": repository}
    return replace(target, settings=target.settings.model_copy(update=chosen))


def _resolve(spec: str, settings: Settings, home: Path, origin: Path) -> Sequence[PlannedTarget]:
    named = settings.targets.get(spec)
    if named is None and ":" not in spec and settings.targets:
        raise BadInput(f"No target is named {spec!r}.", suggest(spec, settings.targets))
    name = spec if named else None
    target = replace(
        parse_target(named.spec if named else spec),
        name=name,
        settings=settings.for_target(name),
        origin=home if named else origin,
    )
    expand_variables(target.settings.env, "env")
    if target.how == "url":
        url_endpoints(target)
    kind = server_kind(target.server)
    releases = [PlannedTarget(**vars(each), kind=kind) for each in kind.expand(target)]
    if named and len(releases) > 1:
        raise BadInput(
            f"The named target {spec!r} is a range, and a name stands for one server.",
            "List the range under 'target'; keys at the top level apply to all of its releases.",
        )
    return releases


def _repeat_options(typed: Settings) -> dict[str, str]:
    options = {
        "baseline": f"--servecheck-baseline={typed.baseline}",
        "baseline_models": f"--servecheck-baseline-models={typed.baseline_models}",
        "frameworks": f"--servecheck-frameworks={','.join(typed.frameworks)}",
        "gpu": f"--servecheck-gpu={typed.gpu}",
        "model_repository": f"--servecheck-models={typed.model_repository}",
        "strict": "--servecheck-strict",
    }
    if typed.stress.seconds:
        options["stress"] = f"--servecheck-stress={typed.stress.seconds:g}"
    return {key: text for key, text in options.items() if key in typed.model_fields_set}
