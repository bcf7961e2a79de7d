"""The models' settings, and what is refused before any server starts."""

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.user_models.catalog import read_catalog, refuse_stray_settings
from tests.running import write_files
from tests.user_models.writing import calling, ensemble, model, write_project

RULES = ["model.loads", "model.edge-inputs"]


def targets_of(folder, settings, **given):
    write_files(folder, {"pyproject.toml": f"[tool.servecheck]\n{settings}"})
    return make_plan(given, folder).targets


def settings_of(folder, table):
    (target,) = targets_of(folder, f"[tool.servecheck.models.m]\n{table}")
    return target.settings.models["m"]


def catalog_of(folder, models, settings="", repository="models"):
    write_project(folder, models, settings)
    (target,) = make_plan({"models": repository}, folder).targets
    catalog = read_catalog(target)
    refuse_stray_settings([catalog], RULES)
    return catalog


@pytest.mark.parametrize(
    "settings",
    [
        'models = "my models"',
        'model-repository = "my models"',
        'model-repository = "my models"\n[tool.servecheck.models.m]\nrandom = true',
    ],
)
def test_the_folder_starts_at_the_settings_file(tmp_path, settings):
    write_files(tmp_path, {"pyproject.toml": f"[tool.servecheck]\n{settings}", "below/.keep": ""})

    (target,) = make_plan({}, tmp_path / "below").targets

    assert target.settings.model_repository == tmp_path / "my models"


def test_a_folder_and_tables_under_one_key_get_the_way_out(tmp_path):
    with pytest.raises(BadInput, match='name the folder as model-repository = "DIR"'):
        targets_of(tmp_path, 'models = "models"\n[tool.servecheck.models.m]\nrandom = true')


def test_a_named_target_has_its_own_models_until_the_command_line_names_some(tmp_path):
    settings = """
        model-repository = "shared"
        models.m = { random = true, max-batch = 8 }
        targets.old = { spec = "triton:23.12", model-repository = "old", models.m.max-batch = 2 }
        targets.new = { spec = "triton:24.10" }
    """
    old, new = (target.settings for target in targets_of(tmp_path, settings))
    typed = targets_of(tmp_path, settings, models="s3://bucket/models")

    assert (old.model_repository.name, new.model_repository.name) == ("old", "shared")
    assert (old.models["m"].max_batch, new.models["m"].max_batch) == (2, 8)
    assert old.models["m"].random == ("*",)
    assert {target.settings.model_repository for target in typed} == {"s3://bucket/models"}


@pytest.mark.parametrize(
    "table",
    [
        'waive = { "model.edge-inputs" = "why" }',
        'waive = { model.edge-inputs = "why" }',
        'waive.edge-inputs = "why"',
    ],
)
def test_a_waiver_covers_its_rule_alone(tmp_path, table):
    settings = settings_of(tmp_path, table)

    assert (settings.waiver("model.edge-inputs"), settings.waiver("model.answers")) == ("why", None)


def test_a_model_that_need_not_answer_still_has_to_load(tmp_path):
    settings = settings_of(tmp_path, 'waive.answers = "why"')

    waivers = [settings.waiver(f"model.{rule}") for rule in ("files", "loads", "repeatable")]
    assert waivers == [None, None, "why"]


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ('sample = "a.json"', "Did you mean 'samples'?"),
        ('waive = ["model.loads"]', "give each rule its reason"),
        ('waive.loads = " "', "needs a reason"),
        ("waive.loads = true", "needs a reason"),
        ("inputs.x.range = [5, 1]", "lower bound first"),
        ("inputs.x.range = [0, inf]", "finite"),
        ("inputs.x.shape = [-1]", "greater than or equal to 0"),
        ("compare.mismatches = 5", "less than 1"),
        ('compare.function = "checks.same"', "FILE.py:FUNCTION"),
    ],
)
def test_a_bad_table_is_refused_with_its_key(tmp_path, table, says):
    with pytest.raises(BadInput) as caught:
        settings_of(tmp_path, table)

    assert "models.m" in str(caught.value)
    assert says in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("[tool.servecheck.models.dobule]", "no model is called 'dobule'. Did you mean 'double'?"),
        ('models.double.depends-on = "gone"', "no model is called 'gone'"),
        ('models.double.waive.edge-input = "why"', "Did you mean 'model.edge-inputs'?"),
        ('models.double.samples = "absent.json"', "absent.json is no file"),
    ],
)
def test_settings_that_would_go_unused_are_refused(tmp_path, settings, says):
    with pytest.raises(BadInput) as caught:
        catalog_of(tmp_path, {"double": model()}, settings)

    assert says in str(caught.value)


@pytest.mark.parametrize(
    ("repository", "says"),
    [
        ("absent", "does not exist"),
        ("${MODEL_DIR}", "unexpanded placeholder"),
        ("empty", "holds no model"),
        ("pyproject.toml", "holds no model"),
        ("https://example.invalid/models", "starts with s3://"),
    ],
)
def test_what_is_no_repository_is_refused(tmp_path, repository, says):
    (tmp_path / "empty").mkdir()

    with pytest.raises(BadInput, match=says):
        catalog_of(tmp_path, {}, repository=repository)


def test_models_come_after_what_they_call_even_in_a_circle(tmp_path):
    models = {
        "a": ensemble("c"),
        "b": calling('"b"'),
        "c": calling('"d"'),
        "d": calling('"c"'),
        "e": model(),
    }

    catalog = catalog_of(tmp_path, models, 'models.b.depends-on = "e"')

    assert [each.name for each in catalog.checked] == ["d", "c", "a", "e", "b"]


def test_one_model_finds_its_steps_beside_it(tmp_path):
    models = {"chain": ensemble("step"), "step": model()}

    catalog = catalog_of(tmp_path, models, repository="models/chain")

    assert [(each.name, each.depends_on) for each in catalog.checked] == [("chain", ("step",))]
