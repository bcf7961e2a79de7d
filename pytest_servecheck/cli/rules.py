"""`servecheck rules`."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence

from pytest_servecheck.core.rule import OIP, Rule, in_order

_JSON_FIELDS = (
    "id",
    "area",
    "statement",
    "source",
    "needs",
    "risk",
    "api",
    "required_by",
    "server",
)
_PAGE_HEAD = """\
# Rules

<!-- Generated: servecheck rules --markdown > docs/reference/rules.md -->

The suite has {count} rules. `pytest --servecheck --servecheck-rule=ID` runs one, and
`servecheck rules` lists them, with `--json` too. A source such as `owner/name:path` is a file in
that GitHub repository. The last column says what a `+url` target's `allow` setting must hold
before the rule runs there; a rule that uses a model of the zoo needs `load` in any case.

A rule marked "tfserving only" is about [TensorFlow Serving](../servers/tfserving.md)'s own API,
and is not collected for other servers. One marked "openai-api only" is about the
[text servers](../servers/text.md), which have [their own checks](text-models.md) of your models."""


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "list the suite's rules, each with its source"
    parser = commands.add_parser("rules", help=summary, description=f"{summary.capitalize()}.")
    forms = parser.add_mutually_exclusive_group()
    for flag, form in (("json", _as_json), ("markdown", _as_markdown)):
        said = f"print them as {flag}"
        forms.add_argument(f"--{flag}", dest="form", action="store_const", const=form, help=said)
    parser.set_defaults(run=_run, form=_as_text)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.harness.suite import all_rules
    from pytest_servecheck.servers.base import installed_kinds

    print(options.form(all_rules(*installed_kinds())))
    return 0


def _mark(rule: Rule) -> str:
    return f" ({rule.server or rule.api} only)" if rule.server or rule.api != OIP else ""


def _as_text(rules: Sequence[Rule]) -> str:
    return "\n\n".join(
        f"{rule.id}{_mark(rule)}\n  {rule.statement}\n  Source: {rule.source}" for rule in rules
    )


def _as_json(rules: Sequence[Rule]) -> str:
    entries = [{name: getattr(rule, name) for name in _JSON_FIELDS} for rule in rules]
    return json.dumps({"schema": 1, "rules": entries}, indent=2)


def _as_markdown(rules: Sequence[Rule]) -> str:
    parts = [_PAGE_HEAD.format(count=len(rules))]
    for area in in_order(rule.area for rule in rules):
        head = ["| Rule | Statement | Source | `allow` |", "|-|-|-|-|"]
        rows = [_row(rule) for rule in rules if rule.area == area]
        parts += [f"## {area}", "\n".join([*head, *rows])]
    return "\n\n".join(parts)


def _row(rule: Rule) -> str:
    source = re.sub(r"(?<!\S)[\w.-]+/[\w.-]+:[^\s;,]+", r"`\g<0>`", rule.source)
    cells = [
        f"`{rule.id}`{_mark(rule)}",
        rule.statement,
        source,
        "" if rule.risk == "none" else rule.risk,
    ]
    return "| {} |".format(" | ".join(cell.replace("|", r"\|") for cell in cells))
