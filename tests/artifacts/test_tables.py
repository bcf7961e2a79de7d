"""The columns of a model, from files that the real libraries wrote."""

import pickle
from pathlib import Path

import pytest

from pytest_servecheck.artifacts import pickle_outline
from pytest_servecheck.artifacts.columns import Column, Table
from pytest_servecheck.artifacts.tables import read_table
from tests.artifacts.mutations import ROUNDS, mutations
from tests.servers.packaged.repositories import OLD_TREE

TABLES = Path(__file__).parent / "files/tables"
NUMBERS = Table(tuple(map(Column, ("age", "größe", "unused"))))
AGE, SIZE, UNUSED = NUMBERS.columns
CITY = Column("city", is_text=True, choices=("Köln", "Lima", "Oslo"))
BY_NAME = Table((CITY, AGE, SIZE, Column("grade", choices=(10, 20)), UNUSED), needs_names=True)
CATBOOST = Table((Column("city", is_text=True), AGE, SIZE, Column("grade"), UNUSED))
REVIEWS = ("good plot fine cast warm light", "dull slow flat weak thin long")
EXPECTED = {
    **dict.fromkeys(("xgboost.json", "xgboost.ubj", "xgboost.joblib"), NUMBERS),
    "xgboost.deprecated": Table((Column(),) * 3),
    **dict.fromkeys(("lightgbm.txt", "lightgbm.joblib", "search.joblib"), NUMBERS),
    **dict.fromkeys(("catboost.cbm", "catboost.json"), CATBOOST),
    **dict.fromkeys(("by_name.joblib", "by_name_2.pkl", "by_name_5.pkl"), BY_NAME),
    "by_place.joblib": Table((Column(), Column(), Column(choices=(10, 20)), Column())),
    "text.joblib": Table((Column(is_text=True, choices=REVIEWS),)),
    "rebuild.py": Table(),
}


def table_of(data, tmp_path):
    (tmp_path / "model").write_bytes(data)
    return read_table(tmp_path / "model")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_is_known_by_its_content(name, tmp_path):
    assert table_of((TABLES / name).read_bytes(), tmp_path) == EXPECTED[name]


def test_files_of_other_systems_and_older_libraries(tmp_path):
    from_windows = (TABLES / "lightgbm.txt").read_bytes().replace(b"\n", b"\r\n")

    assert table_of(from_windows, tmp_path) == NUMBERS
    assert table_of(OLD_TREE, tmp_path) == Table((Column(),) * 2)


def test_a_pickle_too_long_to_follow_still_shows_its_width(monkeypatch):
    monkeypatch.setattr(pickle_outline, "MAX_OPCODES", 10)

    assert read_table(TABLES / "search.joblib") == Table((Column(),) * 3)


def test_nothing_in_a_pickle_is_called(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return (type(tmp_path).mkdir, (tmp_path / "loaded",))

    assert table_of(pickle.dumps(MakesAFolder()), tmp_path) == Table()
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize("name", [each for each in EXPECTED if each != "rebuild.py"])
def test_any_damage_gives_a_table_or_none(name, tmp_path):
    changed = mutations((TABLES / name).read_bytes(), name, ROUNDS // 2)

    assert Table() in {table_of(each, tmp_path) for each in changed}
