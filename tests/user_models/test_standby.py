"""The next models load while one is checked, and that changes no result and no time."""

from tests.user_models.writing import check_models, ensemble, model, outcomes_of, write_project

# Each event of a model is a line of one file, so that their order is known.
NOTING = """
self.name = args["model_name"]
self.note = lambda event: print(self.name, event, file=open(os.environ["EVENTS"], "a"), flush=True)
self.note("loading")
time.sleep(0.3)
self.note("loaded")
type(self).finalize = lambda self: self.note("unloaded")
"""
LOCKING = """
import fcntl
self.lock = open(os.environ["EVENTS"], "a")
fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


def noted(folder, names, rules, *options, settings=""):
    noting = model('self.note("request")\nreturn {"y": 2 * x}', at_load=NOTING)
    models = {name: ensemble("a") if name == "chain" else noting for name in names}
    write_project(folder, models, settings)
    selection = [f"--servecheck-rule=model.{rule}" for rule in rules]
    run = check_models(folder, *selection, *options, env={"EVENTS": folder / "events"})
    assert run.exit_code == 0, run
    return run, [tuple(line.split()) for line in (folder / "events").read_text().splitlines()]


def most_up(events, names):
    """The most servers that had one of these models at once."""
    changes = [{"loading": 1, "unloaded": -1}.get(event, 0) for n, event in events if n in names]
    return max(sum(changes[:end]) for end in range(len(changes) + 1))


def test_models_overlap_but_none_is_up_twice_and_a_waived_one_is_not_loaded(tmp_path):
    waiver = '[tool.servecheck.models.c]\nwaive = "It must not run here."'

    run, events = noted(tmp_path, ["a", "b", "c", "chain"], ["answers"], settings=waiver)

    assert (most_up(events[: events.index(("a", "unloaded"))], "ab"), most_up(events, "c")) == (
        2,
        0,
    )
    own = [event for name, event in events if name == "a" and event != "request"]
    assert own[:4] == ["loading", "loaded", "unloaded", "loading"]
    assert own.count("loading") == own.count("unloaded")
    assert list(run.outcomes().values()) == ["passed", "passed", "not-run", "passed"]


def test_nothing_else_happens_while_times_are_measured(tmp_path):
    run, events = noted(tmp_path, "abc", ["loads", "stress"], "--servecheck-stress=0.2")

    assert most_up(events, "abc") == 3
    for name in "abc":
        own = [n for n, each in enumerate(events) if each == (name, "request")]
        assert own == list(range(own[0], own[-1] + 1))
        for other in "abc":
            assert not events.index((other, "loading")) < own[0] < events.index((other, "loaded"))
        assert run.result(f"model.stress:{name}")["stress"]["requests"] < len(own)


def test_a_limit_on_a_time_keeps_each_model_alone(tmp_path):
    settings = "max-ratio.load = 2"

    run, events = noted(tmp_path, "ab", ["answers", "outputs"], settings=settings)

    assert most_up(events, "ab") == 1
    assert not run.result("model.outputs:b")["recording"]["load_was_shared"]


def test_a_model_that_cannot_load_beside_another_is_judged_alone(tmp_path):
    write_project(tmp_path, dict.fromkeys("ab", model(at_load=LOCKING)))
    rules = [f"--servecheck-rule=model.{rule}" for rule in ("loads", "outputs", "together")]

    run = check_models(tmp_path, *rules, env={"EVENTS": tmp_path / "lock"})

    assert (
        outcomes_of(run, "b")
        == outcomes_of(run, "a")
        == dict.fromkeys(("loads", "outputs"), "passed")
    )
    assert "BlockingIOError" in run.result("model.loads:b")["warnings"][0]
    assert (run.result("model.together")["outcome"], run.exit_code) == ("failed", 1)
