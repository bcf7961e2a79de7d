"""Split a run's tests among xdist's workers or among shards, the same way in every process."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_servecheck.core.rule import area_of
from pytest_servecheck.harness.plan import Plan
from pytest_servecheck.plugin.manifest import Entry

# A check about all models loads and calls each of them twice, which costs as much as these checks.
_CHECKS_FOR_EACH_MODEL = 8


class Unit(NamedTuple):
    """Tests that are never parted."""

    # Empty in a gate, where a unit holds both sides.
    target: str
    has_models: bool
    # A model, a rule, an area or a file. Empty for all that uses a running server.
    subject: str


@dataclass(frozen=True)
class Group:
    """One worker runs these node ids, in this order."""

    tests: list[str]
    has_models: bool


def worker_groups(tests: Mapping[str, Entry], plan: Plan, workers: int, hosts: int) -> list[Group]:
    """`hosts` is how many of the workers may serve the user's models at once.

    Each group starts its own servers, so the suite's checks of a target are split only when
    workers would otherwise idle.
    """
    units = _units(tests, plan, by_rule=False)
    weights = _weights(units, tests)
    targets = dict.fromkeys(unit.target for unit in weights)
    places: dict[Unit, int] = {}
    for target in targets:
        own = {unit: weight for unit, weight in weights.items() if unit.target == target}
        # So many that the groups of all targets come to a multiple of the hosts.
        for_models = hosts // math.gcd(hosts, len(targets))
        for_others = hosts if plan.is_gate else max(1, workers // len(targets))
        places |= _deal(own, for_models, for_others)
    members: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for nodeid, unit in units.items():
        members[unit.target, places[unit]].append(nodeid)
    return [Group(own, any(units[each].has_models for each in own)) for own in members.values()]


def shard_numbers(tests: Mapping[str, Entry], plan: Plan, count: int) -> dict[str, int]:
    """From 1, by node id."""
    units = _units(tests, plan, by_rule=True)
    places = _deal(_weights(units, tests), count, count)
    return {nodeid: places[unit] + 1 for nodeid, unit in units.items()}


def file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


def _units(tests: Mapping[str, Entry], plan: Plan, *, by_rule: bool) -> dict[str, Unit]:
    running = {target.spec for target in plan.targets if target.how == "url"}
    families = _families(tests.values())

    def unit_of(nodeid: str, entry: Entry) -> Unit:
        target = "" if plan.is_gate else entry.target
        if entry.target in running or (plan.is_gate and running):
            return Unit(target, False, "")
        if area_of(entry.rule) == "model":
            return Unit(target, True, families.get(entry.model, entry.rule))
        if by_rule:
            return Unit(target, False, entry.rule or file_of(nodeid))
        return Unit(target, False, area_of(entry.rule))

    return {nodeid: unit_of(nodeid, entry) for nodeid, entry in tests.items()}


def _families(entries: Collection[Entry]) -> dict[str, str]:
    """For each model, the first name among those that call it or that it calls, on any target.

    They stay together, so that one fault fails one check, and a drift is traced to its step.
    """
    families: dict[str, set[str]] = {}
    for names in {(entry.model, *entry.calls) for entry in entries if entry.model}:
        family = set(names).union(*(families.get(name, ()) for name in names))
        families |= dict.fromkeys(family, family)
    return {name: min(family) for name, family in families.items()}


def _weights(units: Mapping[str, Unit], tests: Mapping[str, Entry]) -> Counter[Unit]:
    served = Counter(target for target, _ in _models(tests.values()))
    weights: Counter[Unit] = Counter()
    for nodeid, entry in tests.items():
        is_about_all = area_of(entry.rule) == "model" and not entry.model
        weights[units[nodeid]] += 1 + is_about_all * _CHECKS_FOR_EACH_MODEL * served[entry.target]
    return weights


def _models(entries: Iterable[Entry]) -> set[tuple[str, str]]:
    return {(entry.target, entry.model) for entry in entries if entry.model}


def _deal(weights: Mapping[Unit, int], for_models: int, for_others: int) -> dict[Unit, int]:
    """The heaviest first, each to the place that has the least, from 0."""
    loads: Counter[int] = Counter()
    places = {}
    for unit in sorted(weights, key=lambda unit: (-weights[unit], unit)):
        count = min(for_models if unit.has_models else for_others, len(weights))
        places[unit] = min(range(count), key=loads.__getitem__)
        loads[places[unit]] += weights[unit]
    return places
