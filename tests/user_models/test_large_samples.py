import numpy as np
import pytest

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import TensorSpec, datatype_of
from pytest_servecheck.user_models.inputs import shapes_of
from pytest_servecheck.user_models.large_samples import part_of
from tests.user_models.writing import check_models, model, write_project

LONG = 2_200_000
SIGNATURE = {"inputs": ["x FP32 [-1]"], "outputs": ["y FP32 [2]"], "batch": 1}
NOTE = 'print(x.size, file=open(os.environ["SIZES"], "a"), flush=True)\n'
ENDS = 'return {"y": x[:, [0, -1]]}'


def cut(inputs, declared, batch=0):
    specs = tuple(TensorSpec(name, datatype_of(inputs[name]), declared[name]) for name in inputs)
    return part_of(inputs, Signature(specs, (), max_batch=batch), ModelSettings())


def test_axes_of_one_size_stay_so_and_a_length_follows_its_axis():
    ids = np.arange(2**21).reshape(2, -1)
    inputs = {"ids": ids, "mask": np.ones_like(ids), "length": np.full((2, 1), 2**20 - 5, "i")}

    part = cut(inputs, {"ids": (-1,), "mask": (-1,), "length": (1,)}, batch=2)

    assert shapes_of(part) == {"ids": (1, 8192), "mask": (1, 8192), "length": (1, 1)}
    assert (part["length"].item(), part["length"].dtype) == (8192, np.int32)
    assert (part["ids"] == ids[:1, :8192]).all()


@pytest.mark.parametrize(
    ("values", "declared", "shape"),
    [
        (np.zeros((3, 2048, 2048), "f"), (-1, -1, -1), (3, 128, 128)),
        (np.zeros((2048, 2048), "f"), (2048, 2048), (2048, 2048)),
        (np.zeros(2**24, np.uint8), (-1,), (2**24,)),
    ],
    ids=["an image keeps its colours", "a fixed shape", "an encoded file"],
)
def test_only_what_can_be_cut_is(values, declared, shape):
    assert cut({"x": values}, {"x": declared})["x"].shape == shape


def project(folder, answer):
    settings = '[tool.servecheck.models.m]\nsamples = "large.npy"'
    write_project(folder, {"m": model(NOTE + answer, **SIGNATURE)}, settings)
    np.save(folder / "large.npy", np.linspace(1, 2, LONG, dtype="f"))
    return {"SIZES": folder / "sizes"}


def test_a_large_sample_goes_once_each_way_and_a_change_that_only_it_shows_blocks(tmp_path):
    env = project(tmp_path, ENDS)
    old = check_models(tmp_path, report="baseline", env=env)
    sizes = list(map(int, (tmp_path / "sizes").read_text().split()))
    project(tmp_path, f"x = x[:, :{LONG // 2}]\n{ENDS}")

    rule = "--servecheck-rule=model.outputs"
    new = check_models(tmp_path, "--servecheck-baseline=baseline", rule, env=env)

    assert (old.exit_code, new.exit_code) == (0, 1), old
    assert sizes.count(LONG) == 2
    assert sum(each.stat().st_size for each in tmp_path.glob("baseline/recordings/*")) < 4 * LONG
    [worst] = new.result("model.outputs", "triton+local:2.51")["by_request"]["worst"]
    assert worst["origin"] == "large.npy"


@pytest.mark.parametrize(
    "if_short", ["os._exit(1)", pytest.param("x = x * np.nan", marks=pytest.mark.matrix)]
)
def test_a_model_need_not_take_a_part_of_its_sample(tmp_path, if_short):
    env = project(tmp_path, f"if x.size < {LONG}: {if_short}\n{ENDS}")

    run = check_models(tmp_path, "--servecheck-rule=model.no-nan", env=env)

    assert run.outcomes() == {"model.no-nan:m": "passed"}, run
