"""A baseline's models from a commit, with the real git and git-lfs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.core.files import read_all
from pytest_servecheck.harness.commits.baseline import check_out
from pytest_servecheck.harness.plan import make_plan
from tests.committing import commit, git
from tests.running import write_files

OLD = {"m/config.pbtxt": b"old", "m/1/model.py": b"old code"}
NEW = {"m/config.pbtxt": b"new", "m/1/model.py": b"new code"}
LARGE = bytes(2**20 + 1)
needs_lfs = pytest.mark.skipif(
    not (shutil.which("git-lfs") or os.environ.get("CI")), reason="needs git-lfs"
)


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def everything(folder):
    paths = (each for each in folder.rglob("*") if not each.is_symlink())
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def repo(tmp_path):
    return commit(tmp_path / "a repo é", under("models", OLD))


@pytest.fixture
def baseline(tmp_path):
    def take(here, ref="HEAD", models="models"):
        """The baseline's files, and the names of those that it shares."""
        plan = make_plan({"baseline-models": f"git:{ref}", "models": str(models)}, here)
        before = everything(tmp_path)
        home = tmp_path.with_name(f"{tmp_path.name}-copy")
        shutil.rmtree(home, ignore_errors=True)
        take.checkout = found = check_out(plan, here, home)
        assert everything(tmp_path) == before
        files = read_all({".": Path(found.folder)})
        return {name.removeprefix("./"): data for name, data in files.items()}, found.shared

    return take


def test_it_has_the_commits_files_whatever_is_staged_or_configured(repo, baseline, monkeypatch):
    commit(repo, {".gitattributes": "*.py export-ignore\n*.pbtxt export-subst\n"})
    write_files(repo, {**under("models", NEW), "models/added/config.pbtxt": ""})
    git(repo, "add", "models/m/1")
    git(repo, "config", "core.splitIndex", "true")
    write_files(repo, {".git/hooks/post-index-change": f"#!/bin/sh\ntouch '{repo}/ran'\n"})
    (repo / ".git/hooks/post-index-change").chmod(0o755)
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo / ".git/index"))

    assert baseline(repo) == (OLD, [])
    assert baseline(repo / "models/m", "main~1", "..") == (OLD, [])
    assert baseline(repo.parent, models=repo / "models") == (OLD, [])


def test_a_sparse_checkout_and_a_linked_work_tree_have_all_of_it(repo, baseline, tmp_path):
    commit(repo, {"models/other/config.pbtxt": "other"})
    git(repo, "worktree", "add", "--quiet", tmp_path / "linked")
    git(tmp_path / "linked", "sparse-checkout", "set", "models/m")

    assert baseline(tmp_path / "linked")[0] == {**OLD, "other/config.pbtxt": b"other"}


def test_ignored_files_are_shared_but_with_no_model_or_version_that_is_new(repo, baseline):
    commit(repo, {"models/m/1/was.bin": "committed", "models/n/config.pbtxt": "n"})
    git(repo, "rm", "--quiet", "--cached", "models/m/1/was.bin")
    shared = {"m/1/big.bin": LARGE, "n/1/a.bin": b"a", "whole/1/a.bin": b"w"}
    others = ("m/1/was.bin", "m/2/a.bin", "m/2/model.py", "new/1/a.bin", "new/config.pbtxt")
    others += ("m/1/__pycache__/a.bin", "m/1/untracked.txt", "n/1/.keep")
    write_files(repo, under("models", shared | dict.fromkeys(others, "now")))
    write_files(repo, {".gitignore": "*.bin\n"})

    files, names = baseline(repo)

    assert files == {**OLD, **shared, "m/1/was.bin": b"committed", "n/config.pbtxt": b"n"}
    assert names == sorted(under("models", shared))


def test_weights_whose_dvc_hash_changed_are_not_shared(repo, baseline):
    commit(repo, {".gitignore": "*.bin", "models/m/1/a.bin": "", "models/m/1/a.bin.dvc": "md5: 1"})
    assert baseline(repo)[1] == ["models/m/1/a.bin"]
    write_files(repo, {"models/m/1/a.bin.dvc": "md5: 2"})

    with pytest.raises(BadInput, match="dvc get"):
        baseline(repo)


def test_links_lead_where_they_did_in_the_commit(repo, baseline, tmp_path):
    write_files(tmp_path, {"store/far": "far"})
    write_files(repo, {"lib/a.py": "old", "lib/w.bin": "w", "b": "old", "c.bin": "c"})
    goals = {"lib": "../../lib", "b": repo / "b", "c": "../../c.bin", "far": "../../../store"}
    endless = {"loop": "..", "self": "self", "none": "nowhere", "p": "q/x", "q": "p/y"}
    for name, goal in (goals | endless).items():
        (repo / "models/m" / name).symlink_to(goal)
    commit(repo, {".gitignore": "*.bin"})
    write_files(repo, {"lib/a.py": "new", "b": "new"})

    files, shared = baseline(repo)

    linked = {"lib/a.py": b"old", "lib/w.bin": b"w", "b": b"old", "c": b"c", "far/far": b"far"}
    assert files == OLD | under("m", linked)
    assert shared == [str(tmp_path / "store"), "c.bin", "lib/w.bin"]


def test_a_folder_that_is_a_link_gets_the_ignored_files_of_where_it_led(repo, baseline):
    (repo / "live").symlink_to("models")
    commit(repo, {".gitignore": "*.bin", "models/m/1/a.bin": "old weights"})
    (repo / "live").unlink()
    (repo / "live").symlink_to("next")
    write_files(repo, under("next", {**NEW, "m/1/a.bin": "new weights"}))

    assert baseline(repo, models="live")[0] == {**OLD, "m/1/a.bin": b"old weights"}


def test_a_lone_model_has_its_neighbours_of_then(repo, baseline):
    commit(repo, {"models/step/config.pbtxt": "step"})
    shutil.rmtree(repo / "models/step")
    write_files(repo, {"models/new/config.pbtxt": ""})

    assert baseline(repo, models="models/m")[0]["config.pbtxt"] == b"old"
    beside = Path(baseline.checkout.folder).parent.iterdir()
    assert {each.name for each in beside} == {"m", "step"}


def test_the_models_may_be_a_repository_of_their_own(repo, baseline):
    commit(repo, {".gitignore": "own"})
    write_files(commit(repo / "own", OLD), NEW)

    assert baseline(repo, models="own") == (OLD, [])


def test_a_folder_that_moved_is_found_and_can_be_named(repo, baseline):
    git(repo, "mv", "models", "serving")
    write_files(repo, {".gitignore": "*.bin", "serving/m/1/a.bin": "a"})

    with pytest.raises(BadInput, match=r"no models in 'serving'.* git:HEAD:models"):
        baseline(repo, models="serving")
    assert baseline(repo, "HEAD:models/", "serving")[0] == {**OLD, "m/1/a.bin": b"a"}


@pytest.mark.parametrize("kept", [".gitkeep", "m.dvc"])
def test_models_that_git_does_not_hold_are_not_compared_with_themselves(repo, baseline, kept):
    commit(repo, {".gitignore": "pulled/m", f"pulled/{kept}": "", **under("pulled", NEW)})

    with pytest.raises(BadInput, match="has no models in 'pulled'"):
        baseline(repo, models="pulled")


@pytest.mark.parametrize("models", ["sub", "sub/m", "."])
def test_a_submodule_is_at_the_commit_that_it_had(tmp_path, baseline, models):
    inner = commit(tmp_path / "inner", {**OLD, ".gitignore": "*.bin"})
    repo = commit(tmp_path / "outer", {"README": ""})
    git(repo, "submodule", "add", inner, "sub")
    commit(repo)
    commit(repo / "sub", {**NEW, "m/1/a.bin": "a"})

    files, shared = baseline(repo, models=models)

    assert {b"old", b"old code", b"a"} <= {*files.values()}
    assert shared == ["sub/m/1/a.bin"]
    git(repo, "submodule", "deinit", "--force", "sub")
    with pytest.raises(BadInput, match="submodule update --init"):
        baseline(repo, models=".")


@pytest.fixture
def with_lfs(repo):
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.onnx")
    commit(repo, {"models/m/1/model.onnx": b"old weights", "models/m/1/same.onnx": b"same"})
    commit(repo, {"models/m/1/model.onnx": b"new weights"})
    assert "git-lfs" in git(repo, "show", "HEAD~:models/m/1/model.onnx")
    return repo


@needs_lfs
def test_lfs_files_are_real_once_they_are_fetched(with_lfs, baseline, tmp_path):
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--quiet", with_lfs.as_uri(), clone)
    git(clone, "lfs", "install", "--local")
    git(clone, "lfs", "pull")

    with pytest.raises(BadInput, match=r"LFS content of 'models/m/1/model.onnx' at") as lack:
        baseline(clone, "HEAD~")
    subprocess.run(lack.value.fix.removeprefix("Fetch it: "), shell=True, check=True)

    files, shared = baseline(clone, "HEAD~")
    assert (files["m/1/model.onnx"], files["m/1/same.onnx"]) == (b"old weights", b"same")
    assert shared == []


@needs_lfs
def test_a_damaged_object_and_a_missing_git_lfs_are_named(with_lfs, baseline, monkeypatch):
    for each in (with_lfs / ".git/lfs/objects").glob("*/*/*"):
        each.write_bytes(bytes(each.stat().st_size))
    (with_lfs / "bin").mkdir()
    (with_lfs / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(with_lfs / "bin"))

    with pytest.raises(BadInput, match=r"'models/m/1/model.onnx' at .* damaged. Install git-lfs"):
        baseline(with_lfs, "HEAD~")
    (with_lfs / "bin/git").unlink()
    with pytest.raises(SetupError, match="need git"):
        baseline(with_lfs)


@pytest.mark.parametrize(
    ("ref", "says"),
    [
        ("", "names no commit"),
        ("--output=x", "names no commit"),
        ("a\0b", "names no commit"),
        ("nothing", "has no commit 'nothing'"),
        ("^HEAD", "has no commit"),
        ("HEAD..HEAD", "has no commit"),
        ("HEAD^{tree}", "has no commit"),
        ("HEAD:../models", "leaves the repository"),
        ("HEAD:other", "has no models in 'other'"),
    ],
)
def test_a_bad_ref_is_named(repo, baseline, ref, says):
    with pytest.raises(BadInput, match=says):
        baseline(repo, ref)


def test_a_clone_as_ci_makes_it_says_what_it_lacks(repo, baseline, tmp_path):
    commit(repo, under("models", NEW))
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--quiet", "--depth=1", repo.as_uri(), clone)
    git(clone, "branch", "--move", "change")

    with pytest.raises(BadInput, match=r"shallow.*fetch-depth"):
        baseline(clone, "HEAD^")
    with pytest.raises(BadInput, match="Did you mean git:origin/main"):
        baseline(clone, "main")
    assert baseline(clone, "origin/main")[0] == NEW


def test_a_folder_outside_git_is_refused(tmp_path, baseline):
    with pytest.raises(BadInput, match="is in no git repository"):
        baseline(write_files(tmp_path, under("models", OLD)))


@pytest.mark.parametrize("old", ["git:main", "old"])
@pytest.mark.parametrize("is_setting", [False, True])
def test_the_baselines_server_need_not_be_named(tmp_path, old, is_setting):
    settings = f'[tool.servecheck]\nbaseline-models = "{old}"' * is_setting
    write_files(tmp_path, {"pyproject.toml": settings})
    given = {"models": "new", "target": "triton:24.10"}

    plan = make_plan(given if is_setting else given | {"baseline-models": old}, tmp_path)

    assert [each.spec for each in plan.targets] == ["triton:24.10 (baseline)", "triton:24.10"]
    if is_setting:
        assert not make_plan(given | {"baseline": ""}, tmp_path).is_gate


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"target": ["triton:24.09", "triton:24.10"]}, "any of 2 targets"),
        ({"target": "triton+url:http://127.0.0.1:1"}, "A running server cannot"),
        ({"baseline": "triton+url:http://127.0.0.1:1"}, "is a running server"),
        ({"baseline": ""}, "is empty"),
        ({"models": "s3://bucket/models"}, "no folder is named"),
    ],
)
def test_a_baseline_that_cannot_serve_a_commit_is_refused(tmp_path, given, says):
    with pytest.raises(BadInput, match=says):
        make_plan({"models": "models", "baseline-models": "git:main", **given}, tmp_path)
