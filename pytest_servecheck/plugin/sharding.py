"""`--servecheck-shard`: run one part of the tests, and keep what `servecheck report` needs."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import counted
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.plugin.early_end import LISTING_OPTIONS
from pytest_servecheck.plugin.identity import digest_of, identity_of, stored_baseline_of
from pytest_servecheck.plugin.manifest import WHOLE_RUN, Entry, read_manifest, write_manifest
from pytest_servecheck.plugin.splitting import file_of, shard_numbers
from pytest_servecheck.plugin.state import Run, ShardChoice
from pytest_servecheck.report.records import Report, is_about_one_model
from pytest_servecheck.report.shard_records import Activity, Identity, Shard

_FROM_ZERO = "Shards count from 1. For an index that counts from 0, write INDEX+1/N, as in 0+1/3."


def parse_shard(text: str) -> ShardChoice:
    found = re.fullmatch(r"([0-9]{1,9})(\+1)?/([0-9]{1,9})", text.strip())
    if not found:
        fix = "Write it as 2/3. If a variable stands there, see that it is set and expanded."
        raise BadInput(f"--servecheck-shard={text} is not I/N.", fix)
    choice = ShardChoice(int(found[1]) + bool(found[2]), int(found[3]))
    if not 1 <= choice.number <= choice.total:
        raise BadInput(f"There is no shard {choice.number} of {choice.total}.", _FROM_ZERO)
    return choice


def keep_share(session: pytest.Session, entries: Mapping[str, Entry], run: Run) -> None:
    """Deselect the tests of the other shards."""
    assert run.shard
    number, count = run.shard
    write_manifest(entries, run.folder, WHOLE_RUN)
    numbers = shard_numbers(entries, run.plan, count)

    def is_own(item: pytest.Item) -> bool:
        # The merge knows nothing of the other tests, so their place must depend on no selection.
        by_file = zlib.crc32(file_of(item.nodeid).encode(errors="replace")) % count + 1
        return numbers.get(item.nodeid, by_file) == number

    session.config.hook.pytest_deselected(items=[it for it in session.items if not is_own(it)])
    session.items[:] = filter(is_own, session.items)


class Sharding:
    """Lives in the controller."""

    def __init__(self, run: Run, config: pytest.Config) -> None:
        """Raises BadInput."""
        assert run.shard
        self._run, self._choice = run, run.shard
        self._ended: set[str] = set()
        self._identity: Identity = {}
        if any(config.getoption(name, False) for name in LISTING_OPTIONS):
            return
        if not run.plan.settings.report:
            cause = "A shard gives no verdict, and without its report neither can the others."
            raise BadInput(cause, "Add --servecheck-report=DIR.")
        # Now, so that it is of the files that the run was given.
        self._identity = identity_of(run, config.invocation_params.dir)

    def pytest_report_header(self) -> str:
        return f"servecheck: shard {self._choice.number} of {self._choice.total}"

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._ended.add(nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def mark(self, report: Report, activity: dict[str, Activity], doubts: Sequence[str]) -> None:
        """Make it a shard's report, which has never passed."""
        whole, own = read_manifest(self._run.folder, WHOLE_RUN), read_manifest(self._run.folder)
        places: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for place, (nodeid, entry) in enumerate(whole.items()):
            if entry.rule and nodeid in own:
                places[entry.target][entry.selector] = place
        selection = [(e.target, e.selector or file_of(nodeid)) for nodeid, e in whole.items()]
        if unrun := len(own.keys() - self._ended):
            doubts = [*doubts, f"{counted(unrun, 'test')} never ended."]
        report.shard = Shard(
            number=self._choice.number,
            count=self._choice.total,
            is_clean=report.passed,
            identity={
                **self._identity,
                **stored_baseline_of(self._run.plan),
                "selection": digest_of(sorted(selection)),
            },
            doubts=list(doubts),
            activity=activity,
            places=places,
        )
        report.passed = False


def share_of_stored(baseline: Side, run: Run, shard: Shard) -> Side:
    """Its results that fall to this shard. The first takes those that the candidate lacks."""
    whole = read_manifest(run.folder, WHOLE_RUN)
    numbers = shard_numbers(whole, run.plan, shard.count)
    of_model = {entry.model: numbers[nodeid] for nodeid, entry in whole.items()}
    of_rule = {entry.rule: numbers[nodeid] for nodeid, entry in whole.items()}
    own, places = {}, shard.places.setdefault(baseline.target.spec, {})
    for place, (selector, result) in enumerate(baseline.results.items()):
        is_of_model = is_about_one_model(result)
        number = of_model.get(result.model or "", 1) if is_of_model else of_rule.get(result.rule, 1)
        if number == shard.number:
            own[selector], places[selector] = result, place
    return replace(baseline, results=own)
