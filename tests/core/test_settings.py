import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.masking import mask
from pytest_servecheck.core.settings import expand_variables, find_settings
from tests.running import write_files

_SAMPLE = """\
[tool.servecheck]
target = "prod-é"
report = "résultats du jour"
request-timeout = 5

[tool.servecheck.targets.prod-é]
spec = "triton+local:2.51"
env = { GREETING = "naïve; $HOME", THREADS = 4 }
""".replace("targets.prod-é", 'targets."prod-é"')


def settings_from(folder, text):
    write_files(folder, {"pyproject.toml": f"[tool.servecheck]\n{text}"})
    return find_settings(folder)[0]


@pytest.mark.parametrize(
    "saved",
    [_SAMPLE, f"\ufeff{_SAMPLE}", _SAMPLE.replace("\n", "\r\n")],
    ids=["plain", "bom", "crlf"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, saved):
    home = write_files(tmp_path / "mon dépôt", {"pyproject.toml": saved})

    settings, file = find_settings(home)

    assert file == home / "pyproject.toml"
    assert settings.target == ("prod-é",)
    assert settings.report == home / "résultats du jour"
    assert settings.for_target("prod-é").env == {"GREETING": "naïve; $HOME", "THREADS": "4"}


def test_the_nearest_table_is_used_and_its_paths_start_at_its_file(tmp_path):
    inner = '[tool.servecheck]\nca-file = "ca.pem"\npython = "env/bin/python"'
    files = {
        "pyproject.toml": "[tool.servecheck]\nstrict = true",
        "a/pyproject.toml": inner,
        "a/b/pyproject.toml": "[tool.ruff]",
    }

    settings, _ = find_settings(write_files(tmp_path, files) / "a/b")

    assert not settings.strict
    assert settings.ca_file == tmp_path / "a/ca.pem"
    assert settings.python == str(tmp_path / "a/env/bin/python")


def test_a_named_targets_keys_lie_over_the_top_level(tmp_path):
    text = 'memory = "2g"\npace = 1\ntargets.big = { spec = "triton:24.10", memory = "16GiB" }'

    settings = settings_from(tmp_path, text)

    assert (settings.for_target("big").memory, settings.for_target("big").pace) == (2**34, 1)
    assert settings.for_target(None).memory == 2**31


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("start_timeout = 7", "start_timeout", 7),
        ('targets = ["a:1", "b:2"]', "target", ("a:1", "b:2")),
        ('frameworks = "torch"', "frameworks", ("torch",)),
        ("gpus = [0, 1]", "gpus", ("0", "1")),
        ("python = 3.11", "python", "3.11"),
        (
            'requirements = ["a>=1", "b @ file:///b.whl"]',
            "requirements",
            ("a>=1", "b @ file:///b.whl"),
        ),
    ],
)
def test_natural_spellings_are_understood(tmp_path, text, key, value):
    assert getattr(settings_from(tmp_path, text), key) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stirct = true", "'stirct' is not a setting. Did you mean 'strict'?"),
        ('targets.a = { spec = "x:1", memroy = "2g" }', "targets.a: 'memroy' is not a setting"),
        ('targets.a = { memory = "2g" }', "targets.a.spec: Field required"),
        ("memory = 4096", 'memory: 4096 bytes is too little; write a unit, as in "4GiB"'),
        ("request-timeout = 0", "request-timeout: Input should be greater than 0"),
        ("request-timeout = nan", "request-timeout: Input should be"),
        ('gpu = "yes"', "gpu: Input should be 'auto', 'require' or 'off'"),
        ('frameworks = ["pytorch"]', "'onnx', 'torch', 'tensorflow' or 'paddle'"),
        ('arguments = "--log-verbose=1"', "arguments: Input should be a list"),
        ('env = ["A=1"]', "env: Input should be a table"),
        ('requirements = "-r pins.txt"', "pins.txt is no file of requirements"),
        ('requirements = "-e ."', "'-e .' is not a package"),
        ('target = "a:1"\ntargets = ["b:2"]', "both 'target' and 'targets' list specs"),
        ("target = triton:24.10", "cannot be read: Invalid value (at line 2"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(BadInput) as raised:
        settings_from(tmp_path, text)

    assert str(raised.value).startswith(str(tmp_path / "pyproject.toml"))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "table", ["tool.pytest-servecheck", "tool.servercheck", "tool.ServeCheck", "servecheck"]
)
def test_a_misspelt_table_is_not_passed_over(tmp_path, table):
    write_files(tmp_path, {"pyproject.toml": f'[{table}]\ntarget = "triton:24.10"'})

    with pytest.raises(BadInput, match=r"is not read\. Write \[tool\.servecheck\]"):
        find_settings(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    write_files(tmp_path, {"pyproject.toml": _SAMPLE.encode(encoding)})

    with pytest.raises(BadInput, match="is not UTF-8"):
        find_settings(tmp_path)


def test_variables_are_expanded_once_and_count_as_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", r"s3cr\1t${OTHER}")
    settings = settings_from(tmp_path, 'env = { KEY = "id:${TOKEN}", PLAIN = "visible" }')

    assert expand_variables(settings.env, "env")["KEY"] == r"id:s3cr\1t${OTHER}"
    assert mask(r"visible s3cr\1t${OTHER}") == "visible ***"
