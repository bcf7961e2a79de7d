"""CSV and TSV samples, as spreadsheets, pandas and NumPy save them."""

import numpy as np
import pytest

from pytest_servecheck.user_models.samples import tables
from tests.user_models.sample_files import as_lists, inputs_in, refusal_of, requests_in, spec
from tests.user_models.sound_models import saved

X, Y, TEXT = "x FP64 [3]", "y FP64 [1]", "TEXT BYTES [1]"
ROWS = [[5.1, -3.5, 1200], [4.9, 0.25, 7]]
PLAIN = "5.1,-3.5,1200\n4.9,0.25,7\n"
HEADED = "length,width,mass\n" + PLAIN
SAVED = {
    "plain": PLAIN,
    "header": HEADED,
    "excel": "\ufeff" + HEADED.replace("\n", "\r\n"),
    "bom-with-no-header": "\ufeff" + PLAIN,
    "old-mac": HEADED.replace("\n", "\r"),
    "unicode-text": HEADED.replace(",", "\t").encode("utf-16"),
    "german": "Länge, cm;Breite;Masse\n5,1;-3,5;1.200\n4,9;0,25;7\n",
    "german-with-no-header": "5,1;-3,5;1200\n4,9;0,25;7",
    "french": "5,1;\u22123,5;1\u202f200\n4,9;2,5E-01;7\n",
    "separator-line": "sep=;\n" + HEADED.replace(",", ";"),
    "quotes": '"a","b","c"\n"5.1","-3.5","1,200"\n"4.9",".25","7"\n',
    "quoted-decimal-commas": '"5,1","-3,5",1200\n"4,9","0,25",7\n',
    "spaces": "a, b, c\n 5.1, -3.5, 1200\n4.9 , 0.25, 7\n",
    "empty-rows-and-columns": "\n,,,,\n,a,b,c,\n,5.1,-3.5,1200,\n,,,,\n\n,4.9,0.25,7,\n,,,,\n",
    "title": "Measurements,,\n,,\n" + HEADED,
    "pandas-index": ",a,b,c\n7,5.1,-3.5,1200\n3,4.9,0.25,7\n",
    "pandas-with-no-names": ",0,1,2\n0,5.1,-3.5,1200\n1,4.9,0.25,7\n",
    "pandas-numbered-header": "0,1,2\n5.1,-3.5,1200.0\n4.9,0.25,7.0\n",
    "ids": "id,a,b,c\nk1,5.1,-3.5,1200\nk2,4.9,0.25,7\n",
    "numbered-out-of-order": "x_2,x_0,x_1\n1200,5.1,-3.5\n7,4.9,0.25\n",
    "with-the-answers": "a,b,c,y\n5.1,-3.5,1200,1\n4.9,0.25,7,0\n",
    "lists": 'x\n"[5.1, -3.5, 1200]"\n"[4.9, 0.25, 7]"\n',
    "savetxt": saved(np.savetxt, ROWS, header="a b c"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_each_way_of_saving_gives_the_same_requests(tmp_path, content):
    assert inputs_in(tmp_path, {"a.csv": content}, [X], [Y]) == [{"x": [row]} for row in ROWS]


def test_a_request_is_known_by_its_line(tmp_path):
    content = 'TEXT\n\n"two\nlines"\nthird\n'

    requests = requests_in(tmp_path, {"a.csv": content}, [TEXT])

    assert [each.place for each in requests] == ["line 3", "line 5"]


@pytest.mark.parametrize(
    ("dims", "batch", "content", "sent"),
    [
        ("[2]", 0, "1,2\n3,4", [[1, 2], [3, 4]]),
        ("[1, 2]", 0, "1,2\n3,4", [[[1, 2]], [[3, 4]]]),
        ("[-1, 2]", 0, "1,2\n3,4", [[[1, 2], [3, 4]]]),
        ("[-1, 2]", 4, "1,2\n3,4", [[[[1, 2], [3, 4]]]]),
        ("[1, 2, 2]", 4, "1,2\n3,4", [[[[[1, 2], [3, 4]]]]]),
        ("[2, 2]", 4, "1,2,3,4", [[[[1, 2], [3, 4]]]]),
        ("[-1, 2, 2]", 0, "1,2,3,4", [[[[1, 2], [3, 4]]]]),
        ("[3]", 4, "1\n2\n3", [[[1, 2, 3]]]),
        ("[-1]", 0, "1\n2\n3", [[1, 2, 3]]),
        ("[-1]", 4, "5,6,7\n8,,", [[[5, 6, 7]], [[8]]]),
        ("[]", 4, "0\n2", [[0], [2]]),
        ("[1]", 4, "x\n1,5\n2", [[[1.5]], [[2]]]),
    ],
)
def test_the_model_s_shape_says_whether_rows_are_requests(tmp_path, dims, batch, content, sent):
    found = inputs_in(tmp_path, {"a.csv": content}, [f"x FP32 {dims}"], batch=batch)

    assert found == [{"x": each} for each in sent]


def test_columns_go_to_the_inputs_that_they_name(tmp_path):
    takes = ["n UINT64 [1]", TEXT, "on BOOL [1]", "x FP32 [2]", spec("k INT32 [1]", optional=True)]
    content = f'x[1]\ttext\tn\tx[0]\ton\n2\t"007, ""é"";"\t{2**64 - 1}\t1\tTRUE\n'

    assert inputs_in(tmp_path, {"a.tsv": content}, takes) == [
        {"x": [[1, 2]], "TEXT": [['007, "é";'.encode()]], "n": [[2**64 - 1]], "on": [[True]]}
    ]


def test_a_remark_beside_the_columns_of_all_inputs_is_passed_over(tmp_path):
    found = inputs_in(tmp_path, {"a.csv": "y,note,TEXT\n1,checked,hi\n"}, [Y, TEXT])

    assert found == [{"y": [[1]], "TEXT": [[b"hi"]]}]


def test_a_column_of_text_keeps_its_separators_and_its_empty_cell(tmp_path):
    found = inputs_in(tmp_path, {"a.csv": 'TEXT\na, b; c\n""\n 1\n'}, [TEXT])

    assert [each["TEXT"] for each in found] == [[[b"a, b; c"]], [[b""]], [[b" 1"]]]


@pytest.mark.parametrize(
    ("takes", "content", "says"),
    [
        ([X], "", "holds no tensor"),
        ([X], "a,b,c\n", "a header and no values"),
        ([X], "1,2,3\n4,,6\n", "line 2 has an empty cell"),
        ([X], "1,2,3\n4,5\n", "line 2 has an empty cell"),
        ([X], "1,x1y,3\n4,5,6\n", "'x1y' in line 1 is no number"),
        ([X], "N/A,N/A,N/A\n4,5,6\n", "'N/A' in line 1 is no number"),
        ([X], "5%,6%,7%\n4,5,6\n", "'5%' in line 1 is no number"),
        ([X], "1e999,2,3", "'1e999' in line 1 is no number"),
        ([X], "a,b,c\n1,2,3,4\n", "line 2 has 4 cells, and the header has 3"),
        ([X], "0,5,2,3\n1,4,5,6\n", "line 1 has 4 values for x"),
        ([X], "1.234;2;3", "may be 1.234 or 1234"),
        ([X], '"1,234",2,3', "may be 1234 or 1.234"),
        ([X], "1,5;2.5;3", "'1,5' in line 1 has a decimal comma"),
        ([X], "0,1,2\n4,5,6\n", "may be the header that pandas writes"),
        ([X], '1,2,3\n4,"5,6\n', "the row at line 2 is not CSV"),
        ([X], "a,b,c\nµ,2,3".encode("cp1252"), "line 2 is not UTF-8"),
        ([X], saved(np.save, ROWS), "is a NumPy array"),
        (["x INT8 [1]"], "1\n300\n", "a.csv, line 2"),
        (["x FP32 [-1]"], "1\n2\n3\n", "may be 3 requests, or 3 values"),
        (["x FP32 [-1]"], "0,5,6\n1,7,8\n2,9,9\n", "may be an index"),
        (["x FP32 [-1, 2]"], "5,6,7,8\n", "has 4 values for x"),
        ([X, TEXT], "1,2,3,hello", "does not name its values"),
        ([Y, TEXT], "y,TXT\n1,hello", "Did you mean 'TEXT'?"),
        (["x FP32 [-1]"], "x,y,z\n1,2,3", "column 2, 'y', is not among"),
        ([TEXT], "review\ngood\n", "make TEXT the header"),
        ([TEXT], "a,b\n1,2\n", "ends in .bin"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_table_that_is_wrong_or_ambiguous_says_why(tmp_path, takes, content, says):
    said = refusal_of(tmp_path, {"a.csv": content}, takes)

    assert str(tmp_path / "a.csv") in said
    assert says in said


def test_a_feature_that_is_named_like_an_output_does_not_vanish(tmp_path):
    takes = ["point FP32 [-1]"]

    said = refusal_of(tmp_path, {"a.csv": "x,y,z\n1,2,3\n"}, takes, [Y])

    assert "column 2, 'y', may be that tensor or one of the values of point" in said
    assert inputs_in(tmp_path, {"a.csv": "x,z,y\n1,2,3\n"}, takes, [Y]) == [{"point": [[1, 2]]}]


def test_a_table_that_is_one_tensor_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2**10)

    assert "each-row = true" in refusal_of(tmp_path, {"a.csv": "5,7\n" * 300}, ["x FP32 [-1, 2]"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.csv", "1\n0\n"),
        ("y.csv", "score\n1,0\n0,0\n"),
        ("y.csv", "x0,x1,x2,y\n5.1,-3.5,1200,1\n4.9,0.25,7,0\n"),
        ("y.csv", SAVED["with-the-answers"]),
        ("y.npy", saved(np.save, [[1], [0]])),
        ("y.jsonl", '{"y": [1]}\n{"predictions": [0]}\n'),
    ],
    ids=["bare", "decimal-commas", "with-the-inputs", "with-the-features", "npy", "jsonl"],
)
def test_each_row_is_held_to_its_own_answer(tmp_path, name, content):
    requests = requests_in(tmp_path, {"a.csv": PLAIN, name: content}, [X], [Y], expected=name)

    assert [as_lists(each.expected) for each in requests] == [{"y": [[1]]}, {"y": [[0]]}]


def test_a_table_answers_the_rows_of_one_batch(tmp_path):
    files = {"x.npy": saved(np.save, ROWS), "y.csv": "1\n0\n"}

    [request] = requests_in(tmp_path, files, [X], [Y], expected="y.csv")

    assert as_lists(request.expected) == {"y": [[1], [0]]}


def test_a_file_for_each_input_is_read_row_by_row(tmp_path):
    files = {"x.csv": HEADED, "k.npy": saved(np.save, [[3], [5]])}

    found = inputs_in(tmp_path, files, [X, "k INT32 [1]"], inputs={"k": "k.npy", "x": "x.csv"})

    assert found == [{"x": [ROWS[0]], "k": [[3]]}, {"x": [ROWS[1]], "k": [[5]]}]


@pytest.mark.parametrize(("inputs", "count"), [(PLAIN, 2), ("1,2,3", 1)])
def test_answers_that_do_not_pair_with_the_requests_are_refused(tmp_path, inputs, count):
    files = {"a.csv": inputs, "y.csv": "1\n2\n3\n"}

    said = refusal_of(tmp_path, files, [X], [Y], expected="y.csv")

    assert f"y.csv cannot be used: the sample has {count} request" in said
