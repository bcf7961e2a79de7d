import pytest

from pytest_servecheck.core.rule import Rule
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.plugin.selection import Selection

SUITE = ["protocol.live:http", "protocol.live:grpc", "protocol.live-again", "tensors.text:a:b"]


def select(areas=(), selectors=()):
    selection, kept = Selection(areas, selectors), []
    for selector in SUITE:
        rule, _, case = selector.partition(":")
        if selection.keeps(Check(parse_target("triton:24.10"), Rule(rule, "", ""), case)):
            kept.append(selector)
    return kept, selection.complaint()


@pytest.mark.parametrize(
    ("areas", "selectors", "kept"),
    [
        ([], [], SUITE),
        (["tensors"], [], SUITE[3:]),
        ([], ["protocol.live"], SUITE[:2]),
        ([], ["tensors.text:a:b", "protocol.live:http"], [SUITE[0], SUITE[3]]),
        (["protocol", "tensors"], ["protocol.live-again"], [SUITE[2]]),
    ],
)
def test_just_what_is_named_is_kept(areas, selectors, kept):
    assert select(areas, selectors) == (kept, None)


@pytest.mark.parametrize(
    ("areas", "selectors", "complaint"),
    [
        ([], ["protocol.live", "tensors.txt"], "Did you mean 'tensors.text'?"),
        ([], [""], "No rule is called ''"),
        ([], ["protocol.live:htp"], "has no case 'htp'. Did you mean 'http'?"),
        ([], ["protocol.live-again:"], "Leave the case out."),
        (["tensors"], ["protocol.live"], "outside the selected areas. Add 'protocol'."),
        (["tensors", "ops"], [], "The area 'ops' has no checks here."),
    ],
)
def test_each_part_that_matches_nothing_is_an_error(areas, selectors, complaint):
    assert complaint in select(areas, selectors)[1]
