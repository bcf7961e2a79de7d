"""A gate's project with each kind of change among many models that have none."""

from tests.running import write_files
from tests.user_models.writing import ensemble, model, write_project

GATE = ("--servecheck-models=models", "--servecheck-gpu=off")
LIVE = "--servecheck-baseline-models=old/models"
FEW_RULES = tuple(f"--servecheck-rule=model.{rule}" for rule in ("outputs", "together"))
SETTINGS = """
[tool.servecheck.models.hidden]
private = true

[[tool.servecheck.accept]]
model = "unloadable"
reason = "on its way out"

[[tool.servecheck.accept]]
rule = "dlpack.*"
reason = "stale"
"""
_OWN_TESTS = """
def test_with_a_server(servecheck_target):
    pass

def test_without():
    pass
"""


def write_gate(folder, unchanged=0):
    """Returns the folder. `step` drifts inside an ensemble, and `hidden` is private."""
    same = {f"plain{n:02}": model(f'return {{"y": x + {n}}}') for n in range(unchanged)}
    same["chain"] = ensemble("step")
    old = {**same, **{name: model() for name in ("step", "hidden", "gone", "unloadable")}}
    new = {
        **same,
        "step": model('return {"y": 2.02 * x}'),
        "hidden": model('return {"y": -x}'),
        "unloadable": model(at_load="raise ValueError('no weights')"),
        "added": model(),
    }
    (write_project(folder / "old", old) / "pyproject.toml").unlink()
    return write_files(write_project(folder, new, SETTINGS), {"test_own.py": _OWN_TESTS})


def substance(report):
    """All that two runs of one gate agree on: not their times, nor what depends on those."""
    [verdict] = report["verdicts"]
    timed = ("It went", "Its load", "Its latency", "Its memory")
    warnings = sorted(text for text in verdict["warnings"] if not any(t in text for t in timed))
    keys = ("target", "rule", "case", "outcome", "symptom", "change", "blocks")
    return {
        **verdict,
        "warnings": warnings,
        "model_changes": sorted(verdict["model_changes"]),
        "results": [[each.get(key) for key in keys] for each in report["results"]],
        **{key: report[key] for key in ("passed", "problems", "finished", "selected")},
    }
