"""What Triton refuses only in some releases. `tests/servers/triton/test_live.py` loads these."""

import pytest

from tests.diagnosis.support import (
    CODE,
    PYTHON,
    X,
    errors,
    inspect,
    python_model,
    tensor,
    write_model,
)
from tests.running import write_files


def labelled(root, name):
    config = f'backend: "python"\n{X}' + tensor("output", "y", more=f'label_filename: "{name}"')
    write_files(root, {"labels.txt": "a\nb\nc\nd\n"})
    return write_model(root, config, {"1/model.py": CODE, "own/labels.txt": "a\nb\nc\nd\n"})


def linked_labels(root, to):
    folder = labelled(root, "link.txt")
    (folder / "link.txt").symlink_to(to)
    return folder


# Each model, with the last release that takes it and the first that refuses it.
CASES = {
    "brackets": (lambda root: python_model(root, name="m(1)"), "25.07", "25.08"),
    "group-name": (
        lambda root: python_model(root, 'instance_group { name: "a#b" kind: KIND_CPU }'),
        "25.07",
        "25.08",
    ),
    "dots-and-dashes": (lambda root: python_model(root, name="m-1.2_b"), "26.07", None),
    "labels-above": (lambda root: labelled(root, "../labels.txt"), "26.01", "26.02"),
    "labels-below": (lambda root: labelled(root, "own/labels.txt"), "26.07", None),
    "labels-linked-out": (lambda root: linked_labels(root, "../labels.txt"), "26.01", "26.02"),
    "labels-linked-in": (lambda root: linked_labels(root, "own/labels.txt"), "26.07", None),
    "runtime-is-no-file": (lambda root: python_model(root, 'runtime: "python"'), None, "24.10"),
    "runtime-is-the-model": (lambda root: python_model(root, 'runtime: "model.py"'), None, "24.10"),
    "runtime-is-missing": (lambda root: python_model(root, 'runtime: "libmine.so"'), None, "24.10"),
    "runtime-is-the-usual": (
        lambda root: python_model(root, 'runtime: "libtriton_python.so"'),
        "26.07",
        None,
    ),
}


@pytest.mark.parametrize(("make", "takes", "refuses"), CASES.values(), ids=CASES)
def test_inspect_goes_by_the_release(tmp_path, make, takes, refuses):
    folder = make(tmp_path)

    if takes:
        assert inspect(folder, takes) == []
    if refuses:
        assert len(errors(inspect(folder, refuses))) == 1
        assert inspect(folder, release=None)


def test_a_compiled_torch_model_needs_its_release(tmp_path):
    config = PYTHON.replace('backend: "python"', 'platform: "torch_aoti"')
    folder = write_model(tmp_path, config, {"1/model.pt2": b"PK\3\4" + bytes(64)})

    causes = {tag: str(errors(inspect(folder, tag))) for tag in ("26.02", "26.03")}

    assert "came in Triton 26.03" in causes["26.02"]
    assert "torch_aoti" not in causes["26.03"]
