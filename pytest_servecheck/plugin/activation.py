"""Switch the plugin on: read the plan, and register the parts that this process needs."""

from __future__ import annotations

import pytest

from pytest_servecheck.core.errors import BadInput, ServecheckError
from pytest_servecheck.core.text import printable
from pytest_servecheck.harness.boot import RunContext
from pytest_servecheck.harness.commits.baseline import check_out_once, with_checkout
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.saved_tensors import load_tensors
from pytest_servecheck.launchers.run_folder import RunFolder, reap_dead_runs
from pytest_servecheck.plugin.collection import Collection
from pytest_servecheck.plugin.controller import Controller
from pytest_servecheck.plugin.execution import Execution
from pytest_servecheck.plugin.fixtures import POOL
from pytest_servecheck.plugin.internals import require_internals
from pytest_servecheck.plugin.masking import Masking
from pytest_servecheck.plugin.model_time import ModelTime
from pytest_servecheck.plugin.models import Models
from pytest_servecheck.plugin.options import given_options
from pytest_servecheck.plugin.progress import ProgressDisplay
from pytest_servecheck.plugin.reporting import Reporting
from pytest_servecheck.plugin.running_ahead import RunningAhead
from pytest_servecheck.plugin.scheduling import Scheduling
from pytest_servecheck.plugin.sharding import Sharding, parse_shard
from pytest_servecheck.plugin.signals import Signals
from pytest_servecheck.plugin.state import RUN, Run
from pytest_servecheck.plugin.text_models import TextModels
from pytest_servecheck.plugin.worker import WORKER, Worker


def activate(config: pytest.Config) -> None:
    worker = Worker(config) if hasattr(config, "workerinput") else None
    try:
        run = config.stash[RUN] = _begin_run(config, worker)
        require_internals(for_lanes=bool(run.plan.settings.lanes))
        display = ProgressDisplay(run, config, is_remote=bool(worker and worker.is_remote))
        around = RunContext(run.folder, worker.seat if worker else 0, display.tell)
        pool = config.stash[POOL] = Pool(run.plan.settings, around)
        config.add_cleanup(pool.close)
        collection, models = Collection(run), Models(run, pool, config)
        if worker:
            config.stash[WORKER] = worker
            worker.begin(run, pool)
            parts: list[object] = [worker]
        else:
            controller = Controller(run, config)
            sharding = Sharding(run, config) if run.shard else None
            parts = [Reporting(run, config, controller, sharding), Scheduling(run, controller)]
            parts += filter(None, [sharding, controller])
    except ServecheckError as error:
        if worker:
            worker.refuse(printable(str(error)))
        raise pytest.UsageError(f"servecheck: {printable(str(error))}") from None
    # Masking is last, so that it is the first to see each report.
    parts += [display, Signals(run, pool), Masking()]
    running = (
        Execution(run, pool),
        RunningAhead(run, pool),
        models,
        TextModels(pool),
        ModelTime(run, pool),
    )
    for part in (collection, *running, *parts):
        config.pluginmanager.register(part, f"servecheck-{type(part).__name__.lower()}")


def _begin_run(config: pytest.Config, worker: Worker | None) -> Run:
    given, here = given_options(config), config.invocation_params.dir
    saved_input = given.pop("replay", None)
    if saved_input and len(given.get("rule", ())) != 1:
        raise BadInput("A saved input belongs to one check.", "Name it with one --servecheck-rule.")
    replay = load_tensors(here / saved_input) if saved_input else None
    shard = parse_shard(given.pop("shard")) if "shard" in given else None
    plan = make_plan(given, here)
    if worker:
        folder = worker.join()
    else:
        reap_dead_runs()
        folder = RunFolder.create()
        config.add_cleanup(folder.close)
    if not plan.committed:
        return Run(plan, folder, replay, shard=shard)
    checkout = check_out_once(plan, folder, here, worker.pinned_models if worker else "")
    return Run(with_checkout(plan, checkout), folder, replay, checkout, shard)
