"""A file as people save it gives the clean file's model, or a message that names the cause."""

import bz2
import csv
import gzip
import lzma
import re
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from frames import clinic, flat, run, run_json
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fewest

FRAME, Y = clinic(60)
TABLE = FRAME.assign(y=Y)
MODEL = fewest.BestSubsetRegressor(8).fit(FRAME, Y)
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")


def changed(name, spell, **options):
    return TABLE.assign(**{name: TABLE[name].map(spell)}).to_csv(index=False, **options)


def fit(tmp_path, content, *options, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ["fit", tmp_path / name, "--target", "y", "--k", 8, *options]


def assert_is_the_clean_model(printed):
    assert [name.lower() for name in printed["features"]] == FRAME.columns.tolist()
    assert flat(printed["coefficients"]) == pytest.approx(MODEL.coef_, rel=1e-8)
    assert list(printed["coefficients"][1]) == ["north", "east", "süd", "west"]


SAVED = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "german": GERMAN,
    "german in Windows-1252": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "all quoted": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": TABLE.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "capitals": HEADER.upper() + "\n" + BODY,
    "title": "Clinic, 2021\n\n" + CLEAN,
    "padded title": "Clinic;;;;;;;;\nTarget;y;;;;;;;\n;;;;;;;;\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n", 3).replace("\n", "\n  \n", 1) + ",,,,,,,,\n\n",
    "totals and a note": CLEAN + "Total,,1,,,,,2,3\nSource: the clinic\n",
    "sums with no label": CLEAN + f"\n{TABLE.age.sum()},,{TABLE.dose.sum():.2f},,,,,,{Y.sum():.3f}\n",
    "statistics": CLEAN + "Total (n=60),,1,,,,,2,3\nMean,,1,,,,,2,3\nSD,,1,,,,,2,3\n",
    "a note of two lines": TABLE.assign(note=[f'"{index}"\nx' for index in range(60)]).to_csv(index=False),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "write.csv": TABLE.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "write.table": TABLE.to_csv(index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "padded with zeros": CLEAN.replace("north", "north\0\0\0\0"),
    "aligned": TABLE.to_string(index=False),
    "identifiers": TABLE.assign(patient=[f"P{index}" for index in range(60)], notes=None).to_csv(index=False),
    "no target": CLEAN + "30,east,1,True,f,2021-01-01,x,5,\n30,east,1,True,f,2021-01-01,x,5,NA\n",
    "thousands": changed("income", "${:,.1f}".format),
    "thousands points": changed(
        "income", lambda x: f"{x:,.1f}".translate(str.maketrans(",.", ".,")), sep=";", decimal=","
    ),
    "thousands spaces": changed("income", lambda x: f"{x:,.1f}".replace(",", "\u202f")),
    "brackets": changed("dose", lambda x: f"({-x})" if x < 0 else x),
    "minus signs": changed("dose", lambda x: str(x).replace("-", "−")),
    "percentages": changed("dose", "{:.0%}".format),
    "month first": TABLE.to_csv(index=False, date_format="%m/%d/%Y"),
    "day first": TABLE.to_csv(index=False, date_format="%d/%m/%y %H:%M"),
    "SAS": TABLE.to_csv(index=False, date_format="%d%b%Y:%H:%M:%S"),
    "month names": TABLE.to_csv(index=False, date_format="%d %b %Y"),
    "a slip of case": CLEAN.replace("north", "North ", 1).replace("True", "TRUE", 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_files(tmp_path, name):
    assert_is_the_clean_model(run_json(*fit(tmp_path, SAVED[name])))


@pytest.mark.parametrize(("suffix", "module"), [(".csv.gz", gzip), (".TSV.BZ2", bz2), (".txt.xz", lzma)])
def test_compressed(tmp_path, suffix, module):
    content = module.compress(GERMAN.encode("cp1252"))
    assert_is_the_clean_model(run_json(*fit(tmp_path, content, name=f"table{suffix}")))
    assert run(*fit(tmp_path, content[:-30], name=f"table{suffix}")).exit_code == 1


def test_zip_parquet_and_excel(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    TABLE.set_axis(np.arange(60) ** 2).to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"About": ["the clinic"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "A title"
    for suffix in ("zip", "parquet", "xlsx"):
        assert_is_the_clean_model(run_json("fit", tmp_path / f"table.{suffix}", "--target", "y", "--k", 8))
    assert "no column 'y'" in run("fit", tmp_path / "table.xlsx", "--target", "y", "--sheet", "notes").stderr


def test_matrices(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 6)) * (rng.random((50, 6)) < 0.6)
    y, packed = X[:, 1] - X[:, 5] + rng.normal(0, 0.1, 50), sparse.csr_array(X)
    np.savez(tmp_path / "dense.npz", X=X, y=y, feature_names=list("abcdef"))
    np.savez(
        tmp_path / "sparse.npz",
        format="csr",
        y=y,
        **{key: getattr(packed, key) for key in ("data", "indices", "indptr", "shape")},
    )
    dump_svmlight_file(X, y, str(tmp_path / "rows.svm"))
    model = fewest.BestSubsetRegressor(2).fit(X, y)
    for name, features in {
        "dense.npz": ["b", "f"],
        "sparse.npz": ["x1", "x5"],
        "rows.svm": ["x1", "x5"],
    }.items():
        printed = run_json("fit", tmp_path / name, "--k", 2, "--out", tmp_path / "model.json")
        assert (printed["features"], printed["coefficients"]) == (
            features,
            pytest.approx(model.coef_[[1, 5]]),
        )
        assert run_json("predict", tmp_path / "model.json", tmp_path / name)["predictions"] == pytest.approx(
            model.predict(X)
        )
    (tmp_path / "short.svm").write_text("0 1:2\n")
    predicted = run_json("predict", tmp_path / "model.json", tmp_path / "short.svm")["predictions"]
    assert predicted == pytest.approx(model.predict([[0, 2, 0, 0, 0, 0]]))
    np.savez(tmp_path / "objects.npz", X=X.astype(object), y=y)
    assert "Pickled objects are not read" in run("fit", tmp_path / "objects.npz").stderr


@pytest.mark.parametrize(
    ("content", "cause", "option"),
    [
        (
            'income,y\n"1,200",1\n"3,450",4\n"2,100",2\n',
            "'income' holds '.*' in row 2.*decimals or thousands",
            "--decimal point",
        ),
        (
            changed("visit", lambda day: f"{day.month}/{1 + day.day % 12}/2021"),
            "'visit'.*day or the month",
            "--dates day-first",
        ),
        (CLEAN + "n.d.,east,1,True,f,2021-01-01,x,5,1\n", "'age' holds 'n.d.' in row 62", "--missing n.d."),
        (changed("age", lambda x: "80+" if x > 70 else x // 20), r"'age' holds '80\+'", "--categorical age"),
        (CLEAN + "30,east,1,True,f,soon,x,5,1\n", "'visit' holds 'soon' in row 62", "--missing soon"),
        (
            changed("y", lambda x: "NA" if x > 3 else "EU" if x > 0 else "AS"),
            "'y' holds 'NA'",
            "--categorical y",
        ),
    ],
)
def test_doubt_gets_a_message_and_an_option_that_settles_it(tmp_path, content, cause, option):
    result = run(*fit(tmp_path, content))
    assert result.exit_code == 1
    assert re.search(cause, result.stderr)
    assert option.split()[0] in result.stderr
    assert run(*fit(tmp_path, content, *option.split())).exit_code == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(",west,", ',"west,', 1), "never closed"),
        ("a,y,b\n" + "1,2,x\n3,5,z\n" * 200 + '4,4,"x\n1,2,x\n5,5,"z\n1,1,x\n', "Line 402 .* never closed"),
        ("a;y\n1.250;1\n2.500;3\n4.125;2\n", "--decimal"),
        ('a,b,y\n1.125,"2,5",1\n2.125,"1,5",4\n3.125,"3,5",2\n', "'a'.*--decimal"),
        ("a,y\n1%,1\n2%,3\n45,2\n", "among percentages"),
        ("a,y\n1,1\n2,3\n10²,2\n", "'10²'"),
        ("a,y\n25/03/81,1\n25/03/70,3\n", "1970 or 2070"),
        ("a,y\n" + "<0.5,1\n" * 30 + "".join(f"{index},2\n" for index in range(6)), "'<0.5'"),
        ("a,y\n" + "1,yes\n2,no\n" * 9 + "3,\n4,NA\n", "'NA'"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, cause):
    result = run(*fit(tmp_path, content))
    assert result.exit_code == 1
    assert re.search(cause, result.stderr)


def test_columns_that_are_not_read_still_show_the_decimal_mark(tmp_path):
    content = "a;b;y\n" + "".join(f"{index}.500;1,5;{index}500\n" for index in range(1, 9))
    assert run_json(*fit(tmp_path, content, "--drop", "b", "--out", tmp_path / "model.json"))[
        "coefficients"
    ] == pytest.approx([1])
    assert run_json("predict", tmp_path / "model.json", tmp_path / "table.csv")["predictions"][
        0
    ] == pytest.approx(1500)


def test_codes_for_gaps_match_by_value_in_every_format(tmp_path):
    table = TABLE[["dose", "y"]].assign(dose=TABLE.dose.mask(TABLE.age > 70))
    expected = fewest.BestSubsetRegressor(1, missing="impute").fit(table[["dose"]], Y).coef_
    table.fillna(-999).to_csv(tmp_path / "table.csv", index=False)
    table.fillna(-999).to_parquet(tmp_path / "table.parquet")
    np.savez(tmp_path / "table.npz", X=table[["dose"]].fillna(-999), y=Y)
    for suffix in ("csv", "parquet", "npz"):
        printed = run_json(
            "fit", tmp_path / f"table.{suffix}", "--target", "y", "--k", 1, "--missing", "-999"
        )
        assert printed["coefficients"] == pytest.approx(expected)


def test_a_sheet_keeps_its_numbers_merged_labels_and_times(tmp_path):
    hours = np.array([1, 30, 7, 2, 5, 11, 3, 8])
    table = pd.DataFrame(
        {
            "arm": ["a", None, None, None, None, "b", None, None],
            "level": 0.125 + np.arange(8) ** 2,
            "text": ["3,6", "1,5"] * 4,
        }
    )
    y = 2 * table.level + 5 * (np.arange(8) > 4) + hours
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        table.assign(span=[f"{one}:00" for one in hours], y=y).to_excel(book, index=False)
        book.sheets["Sheet1"].merge_cells("A2:A6")
        book.sheets["Sheet1"].merge_cells("A7:A9")
    assert flat(
        run_json("fit", tmp_path / "table.xlsx", "--target", "y", "--k", 3)["coefficients"]
    ) == pytest.approx([5, 2, 24])


def test_late_surprises_in_a_long_file(tmp_path):
    """Below the rows from which the types are guessed, and the first block of bytes."""
    rows = "".join(f"{1 + index % 7}.000;{index % 5};abc\n" for index in range(90_000))
    content = f"a;y;b\n{rows}1.500,5;1;über\n".encode("cp1252")
    printed = run_json(*fit(tmp_path, content))
    a, y = np.r_[np.arange(90_000) % 7 * 1000, 1500.5], np.r_[np.arange(90_000) % 5, 1]
    assert list(printed["coefficients"][1]) == ["abc", "über"]
    assert printed["coefficients"][0] == pytest.approx(np.polyfit(a[:-1], y[:-1], 1)[0])


@pytest.mark.parametrize(
    ("gap", "levels"), [("", ["north", "NA", "None", "west"]), ("NA", ["north", "None", "west"])]
)
def test_na_is_a_level_beside_empty_cells_and_a_gap_in_files_from_r(tmp_path, gap, levels):
    table = TABLE.replace({"site": {"east": "NA", "süd": "None"}}).assign(
        dose=TABLE.dose.mask(TABLE.age > 70)
    )
    arguments = fit(tmp_path, table.to_csv(index=False, na_rep=gap))
    assert list(run_json(*arguments)["coefficients"][1]) == levels
    assert "Gaps are filled" in run(*arguments).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["é", "µg", "°C", "Größe", "año", "€", "m²", "naïve – “x”"])
def test_short_files_in_each_encoding(tmp_path, name, encoding):
    for end in ("", "\n"):
        content = f"{name},y\n1,2\n2,5\n4,6{end}".encode(encoding)
        assert run_json(*fit(tmp_path, content))["features"] == [name]


def test_genotypes_keep_their_case(tmp_path):
    printed = run_json(
        *fit(tmp_path, changed("site", {"north": "AA", "east": "Aa", "süd": "aa", "west": "aa"}))
    )
    assert list(printed["coefficients"][1]) == ["AA", "Aa", "aa"]


@pytest.mark.parametrize(
    ("name", "options", "estimator"),
    [
        ("ames", "--target SalePrice --k 5", fewest.BestSubsetRegressor(5)),
        ("hitters", "--target Salary", fewest.BestSubsetRegressor()),
        ("nmes1988", "--target visits --loss poisson --k 4", fewest.BestSubsetRegressor(4, loss="poisson")),
        (
            "breast_gse7390",
            "--target t.tdm --event e.tdm --k 3",
            fewest.SparseCox(fewest.penalties.TopK(3), standardize=True),
        ),
    ],
)
def test_real_files_give_the_python_model(data_folder, name, options, estimator):
    path, words = data_folder / f"{name}.csv", options.split()
    outcome = [words[1], *([words[3]] if "--event" in words else [])]
    table = pd.read_csv(path, keep_default_na=False, na_values=[""]).dropna(subset=outcome)
    model = estimator.set_params(missing="impute").fit(table.drop(columns=outcome), table[outcome].squeeze())
    printed = run_json("fit", path, *words)
    assert printed["features"] == model.selected_features_.tolist()
    assert flat(printed["coefficients"]) == pytest.approx(model.coef_[model.coef_ != 0])
