"""The guide's CI matrix and indexed Job, which nothing here can run."""

import re

import pytest
import yaml

from pytest_servecheck.plugin.options import _OPTIONS
from pytest_servecheck.plugin.sharding import parse_shard
from tests.docs.pages import blocks_of
from tests.running import PROJECT

BLOCKS = blocks_of(PROJECT / "docs/guides/many-machines.md")
WORKFLOW, JOB = (yaml.safe_load(each.text) for each in BLOCKS if each.language == "yaml")


def commands_of_the_matrix():
    job = WORKFLOW["jobs"]["shard"]
    for number in job["strategy"]["matrix"]["shard"]:
        yield job["steps"][1]["run"].replace("${{ matrix.shard }}", str(number))


def commands_of_the_job():
    [container] = JOB["spec"]["template"]["spec"]["containers"]
    for index in range(JOB["spec"]["completions"]):
        yield " ".join(container["args"]).replace("$(INDEX)", str(index))


@pytest.mark.parametrize("commands", [commands_of_the_matrix, commands_of_the_job])
def test_the_jobs_are_all_the_shards_of_a_run(commands):
    options = [dict(re.findall(r"--servecheck-([\w-]+)=(\S+)", each)) for each in commands()]

    assert [parse_shard(each["shard"]) for each in options] == [(1, 3), (2, 3), (3, 3)]
    assert "report" in options[0].keys() <= _OPTIONS.keys()
