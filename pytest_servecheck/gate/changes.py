"""What differs between the two sides, whatever came of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_name

from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.hosting import backend_changes
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.report.gate_records import Verdict
from pytest_servecheck.report.records import TargetRecord, is_about_one_model

# The title's word for each part of a stack. Any other part is a package.
_WORDS = {
    **dict.fromkeys(("server", "build", "program"), "server"),
    # Two tags may name one image.
    **{"image": "", "digest": "image", "backends": "backends", "python": "Python"},
    **dict.fromkeys(("device", "gpu", "driver"), "hardware"),
}
_VARIABLE = "env."
_MOST_NAMED = 30
_Files = Mapping[str, Mapping[str, str]]


def enter_changes(old: Side, new: Side, verdict: Verdict) -> None:
    backends = backend_changes(old, new)
    stack = list(_stack_changes(old.target, new.target))
    verdict.model_changes = list(_model_changes(old, new))
    verdict.stack_changes = [*(line for _, line in stack), *backends.values()]
    verdict.package_changes = package_changes(old.target, new.target)
    verdict.shared_paths = len(old.target.shared_files)
    words = [word for word, _ in stack]
    words += ["models"] * bool(verdict.model_changes)
    words += backends
    words += ["packages"] * bool(verdict.package_changes)
    first = ("server", "models", "packages")
    verdict.changed = list(dict.fromkeys([*(w for w in first if w in words), *filter(None, words)]))
    if unlisted := [
        role
        for role, side in (("baseline", old), ("candidate", new))
        if not side.target.packages and "python" in side.target.stack
    ]:
        whose = "neither side lists" if unlisted[1:] else f"the {unlisted[0]} does not list"
        verdict.holds_for.append(f"Only the main Python packages were compared: {whose} them all.")


def stack_changes(old: TargetRecord, new: TargetRecord) -> list[str]:
    """Short enough for a cause, so with the main packages alone."""
    lines = [line for _, line in _stack_changes(old, new)]
    before, after = _main_packages(old), _main_packages(new)
    packages = _differences(before, after)
    if _one_is_our_installation(old, new):
        packages = {name: packages[name] for name in packages if name in before and name in after}
    return [*lines, *packages.values()]


def package_changes(old: TargetRecord, new: TargetRecord) -> list[str]:
    sides = (old, new)
    if not all("python" in side.stack for side in sides):
        return []
    is_whole = old.packages and new.packages
    before, after = (side.packages if is_whole else _main_packages(side) for side in sides)
    lines = _differences(before, after)
    if not _one_is_our_installation(old, new):
        return list(lines.values())
    # Nobody added or removed these: the two Pythons were filled for different ends.
    kept = [line for name, line in lines.items() if name in before and name in after]
    for role, side, own, other in (
        ("baseline", old, before, after),
        ("candidate", new, after, before),
    ):
        if alone := [f"{name} {version}" for name, version in own.items() if name not in other]:
            ours = ", which servecheck installed"
            more = f" and {len(alone) - _MOST_NAMED} more" * (len(alone) > _MOST_NAMED)
            kept.append(
                f"Only in the {role}'s Python{ours * ('build' in side.stack)}: "
                f"{', '.join(alone[:_MOST_NAMED])}{more}."
            )
    return kept


def changed_models(before: _Files, after: _Files) -> dict[str, list[str]]:
    """The paths that differ, by model, for those whose files are known on both sides."""
    found = {
        name: sorted(path for path in {*was, *now} if was.get(path) != now.get(path))
        for name, now in after.items()
        if (was := before.get(name))
    }
    return {name: paths for name, paths in found.items() if paths}


def _model_changes(old: Side, new: Side) -> Iterator[str]:
    for name, paths in changed_models(old.model_files(), new.model_files()).items():
        yield f"{name}: {listed(paths)}"
    for side, other, what in ((new, old, "it is new"), (old, new, "it is gone")):
        served = {each.model for each in other.results.values() if is_about_one_model(each)}
        # A model may be missing from a side only because none of its checks was chosen there.
        lacking = {
            each.model
            for each in filter(is_about_one_model, side.results.values())
            if each.model not in served and other.selected.keeps(each)
        }
        yield from (f"{name}: {what}" for name in sorted(filter(None, lacking)))


def _stack_changes(old: TargetRecord, new: TargetRecord) -> Iterator[tuple[str, str]]:
    """Each line, after the title's word for it."""
    before, after = _parts(old), _parts(new)
    if _one_is_our_installation(old, new):
        # Ours has the stand-ins that this run asked for, and not the backends of its release.
        before["backends"] = after["backends"] = ""
    elif before == after and "/" in old.runs + new.runs and "digest" not in before:
        # Two paths or addresses may be two builds of one version.
        before["program"], after["program"] = old.runs, new.runs
    for part, line in _differences(before, after).items():
        yield _WORDS.get(part, "server"), line
    if old.settings is None or new.settings is None:
        return
    for key in sorted({*old.settings, *new.settings}):
        was, now = old.settings.get(key), new.settings.get(key)
        if was != now and key.startswith(_VARIABLE):
            how = "has another value" if was and now else "is unset now" if was else "is set now"
            yield "variables", f"The variable {key.removeprefix(_VARIABLE)} {how}."
        elif was != now:
            word = key if key == "arguments" else "settings"
            yield word, f"{key}: {was or 'none'} to {now or 'none'}"


def _parts(target: TargetRecord) -> dict[str, str]:
    packages = _main_packages(target)
    return {
        "server": f"{target.server} {target.version}".strip(),
        "device": target.device or "",
        **{p: text for p, text in target.stack.items() if canonicalize_name(p) not in packages},
    }


def _main_packages(target: TargetRecord) -> dict[str, str]:
    """A server with no Python may still name a library, as TensorFlow Serving does."""
    stack = target.stack if "python" in target.stack else {}
    return {canonicalize_name(name): text for name, text in stack.items() if name not in _WORDS}


def _one_is_our_installation(old: TargetRecord, new: TargetRecord) -> bool:
    return ("build" in old.stack) != ("build" in new.stack)


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    lines = {}
    for name in {**before, **after}:
        was, now = before.get(name), after.get(name)
        if was and now and was != now:
            lines[name] = f"{name}: {was} to {now}"
        elif bool(was) != bool(now):
            lines[name] = f"{name}: {was or now}, on the {'baseline' if was else 'candidate'} only"
    return lines
