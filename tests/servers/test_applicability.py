"""Which rules are about which server."""

from dataclasses import replace
from importlib.resources import files

import pytest

from pytest_servecheck.core.rule import Rule
from pytest_servecheck.core.toml import parse_toml
from pytest_servecheck.harness.suite import SUITE, all_rules, check_files
from pytest_servecheck.servers.base import Applicability, installed_kinds, server_kind
from pytest_servecheck.servers.mlserver.kind import MLServer

APPLIES, NOT_BOUND, FOREIGN = Applicability
BATCHER = "triton-inference-server/server:docs/user_guide/batcher.md"


@pytest.mark.parametrize(
    ("server", "rule", "transport", "expected"),
    [
        ("triton", "dlpack.zero-copy", None, APPLIES),
        ("triton", "protocol.all-outputs", "http-rows", FOREIGN),
        ("triton", "model.row-form", None, FOREIGN),
        ("kserve", "protocol.binary-length", None, APPLIES),
        ("kserve", "batching.merges", None, NOT_BOUND),
        ("kserve", "protocol.unknown-route", None, APPLIES),
        ("kserve", "model.answers", None, APPLIES),
        ("mlserver", "protocol.binary-length", None, NOT_BOUND),
        ("mlserver", "batching.merges", None, APPLIES),
        ("tfserving", "protocol.all-outputs", "http-rows", APPLIES),
        ("tfserving", "protocol.request-id", None, FOREIGN),
        ("tfserving", "model.answers", None, APPLIES),
    ],
)
def test_a_rule_applies_by_its_api_and_documents(server, rule, transport, expected):
    [found] = [each for each in all_rules() if each.id == rule]

    assert server_kind(server).applicability(found, transport) is expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("kserve/open-inference-protocol:x.md; RFC 9110", APPLIES),
        (f"{BATCHER}; SeldonIO/MLServer:x", APPLIES),
        ("RFC 9110, section 15.5", APPLIES),
        (f"{BATCHER}; RFC 9110", NOT_BOUND),
        ("https://github.com/tensorflow/serving/issues/1269", NOT_BOUND),
    ],
)
def test_an_adopted_rule_binds_by_the_document_that_the_server_names(source, expected):
    kind = MLServer()
    kind.adopts = {"a.b": source}

    assert kind.applicability(Rule("a.b", "", "", required_by=(BATCHER,))) is expected


@pytest.mark.parametrize("source", ["elsewhere", "kserve/open-inference-protocol:x", "RFC 9110"])
def test_a_rules_citation_changes_nothing(source):
    for kind in installed_kinds():
        for rule in all_rules():
            assert kind.applicability(replace(rule, source=source)) is kind.applicability(rule)


def test_each_rule_of_the_zoo_is_required_by_a_document():
    """One that is not listed would bind every server."""
    table = parse_toml((files(SUITE) / "required_by.toml").read_text())

    listed = {rule for rules in table.values() for rule in rules}

    assert listed == {rule.id for rule in all_rules() if rule.area != "model"}


@pytest.mark.parametrize("kind", installed_kinds(), ids=lambda kind: kind.name)
def test_no_server_gets_two_checks_of_one_rule(kind):
    rules = (rule for file in check_files(kind) for rule in file.rules.values())

    ids = [rule.id for rule in rules if kind.applicability(rule) is not Applicability.FOREIGN]

    assert len(ids) == len(set(ids))
