import uuid

import numpy as np
import pandas as pd
import pytest

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.reader import read_table


def read(source, label=None, like=None, **options):
    return read_table(source, TableOptions(**options), label, like)


def people(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "customerId": rng.choice(10**9, n, replace=False),
            "position": np.arange(n),
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)],
            "who": [f"Ann Lee{i}" for i in range(n)],
            "contact": [f"user{i // 3}@example.org" for i in range(n)],
            "remark": [f"It came {i // 2} days late, and it was broken again" for i in range(n)],
            "height": rng.normal(170, 10, n),
            "income": rng.choice(10**7, n, replace=False),
            "store_id": np.arange(n) % 3,
            "answer": np.resize(["Neither agree nor disagree", "I do not know"], n),
        }
    )


@pytest.mark.parametrize("n", [8, 30, 1000])
def test_identifiers_are_named_and_left_out(n):
    data = read(people(n))
    assert list(data.values) == ["height", "income", "store_id", "answer"]
    for name in ["customerId", "position", "token", "who", "contact", "remark"]:
        assert repr(name) in " ".join(data.notes)


def test_many_categories_are_not_identifiers():
    codes = np.random.default_rng(0).integers(0, 3000, 4000)
    assert list(read(pd.DataFrame({"area": [f"A{code}" for code in codes]})).values) == ["area"]


def test_flags_choose_columns():
    data = read(people(30), keep=("who",), drop=("height",), categorical=("store_id",))
    assert list(data.values) == ["who", "income", "store_id", "answer"]
    assert "store_id  category, 3 distinct" in data.describe()
    with pytest.raises(InputError, match="did you mean 'height'"):
        read(people(30), drop=("hight",))
    with pytest.raises(InputError, match="--keep"):
        read(people(30)[["who"]])


def test_the_callers_frame_and_random_state_are_left_alone():
    frame = people(30).set_axis(range(100, 130))
    before, state = frame.copy(), np.random.get_state()[1].copy()
    data = read(frame, missing=("0",))
    data.fit_encoding(np.arange(30)).encode(data.values)
    data.values.loc[0, "height"] = 0.0
    assert data.values["store_id"].isna().sum() == 10
    pd.testing.assert_frame_equal(frame, before)
    assert (np.random.get_state()[1] == state).all()


def test_text_in_a_frame():
    frame = pd.DataFrame({"x": ["1.5", "2.5", "?"], "day": ["2024-01-15"] * 3, "code": ["7"] * 3})
    assert [c.kind for c in read(frame).schema.columns] == ["continuous", "date", "category"]
    with pytest.raises(InputError, match="column 'x': row 3 has 'oops'"):
        read(pd.DataFrame({"x": [1.5, 2.5, "oops"]}))
    with pytest.raises(InputError, match="row 2 is infinite"):
        read(pd.DataFrame({"x": [1.5, np.inf]}))
    with pytest.raises(InputError, match="--drop"):
        read(pd.DataFrame({"x": [[1], [2]]}))


def test_like_matches_by_name_and_type(tmp_path):
    frame = people(30).assign(zip=["01234", "98765"] * 15, level=pd.Categorical([1, 2, 3] * 10))
    data = read(frame)
    path = tmp_path / "one.csv"
    path.write_text(
        "level,zip,Answer,extra,store_id,income,height,customerId\n2,98765,New,x,1,5.5,170,007\n"
    )
    for like in (data, data.fit_encoding(np.arange(30))):
        one = read(path, like=like)
        assert one.values.iloc[0].tolist() == [170.0, 5.5, 1, "New", "98765", 2]
        assert one.values["height"].dtype == "float64"
        assert one.names == ["007"]
        assert "'extra'" in one.notes[0]
    with pytest.raises(InputError, match="missing columns 'height', 'zip'"):
        read(frame.drop(columns=["height", "zip"]), like=data)
    with pytest.raises(InputError, match="'height': row 1 has 'tall'"):
        read(frame.assign(height="tall"), like=data)


def test_single_precision_does_not_tell_tables_apart():
    frame = pd.DataFrame({"x": [0.3, 1.01]})
    assert read(frame.astype("float32"), like=read(frame)).values["x"].tolist() == [0.3, 1.01]


def test_row_hashes_follow_values():
    frame = pd.DataFrame({"a": [1, 2, 1, 1], "b": [2, 1, 2, 2], "c": ["x", "x", "x", None]})
    hashes = read(frame).row_hashes()
    assert pd.factorize(hashes)[0].tolist() == [0, 1, 0, 2]
    retyped = frame[["c", "b", "a"]].astype({"a": "float32", "c": "category"})
    assert (read(retyped).row_hashes() == hashes).all()


@pytest.mark.parametrize(
    "classes", [[3, 7], ["cat", "dog"], [True, False], pd.Categorical(["b", "a"], ordered=True)]
)
def test_a_label_stays_out_of_network_space(classes):
    y = pd.Series(classes).iloc[[0, 1, 1, 0]].reset_index(drop=True)
    frame = pd.DataFrame({"a": [0.5, 1.5, 2.5, 0.25], "y": y, "b": [1, 5, 5, 2]})
    data = read(frame, label="y", keep=("y",))
    encoding = data.fit_encoding(np.arange(4))
    decoded = encoding.decode(encoding.encode(data.values))
    assert data.labels.tolist() == y.tolist()
    assert encoding.shape == (2,)
    assert encoding.feature_names == ["a", "b"] == list(decoded)
    assert (encoding.features(decoded) == encoding.features(data.values)).all()
    pd.testing.assert_frame_equal(encoding.with_labels(decoded, data.labels), frame)
    assert list(read(decoded, like=encoding).values) == ["a", "b"]
    with pytest.raises(InputError, match="unknown label 'bird'"):
        encoding.with_labels(decoded, np.array(["bird"] * 4))


def test_a_label_cannot_be_missing():
    with pytest.raises(InputError, match="missing in 1 row"):
        read(pd.DataFrame({"x": [0.5, 1.5], "y": ["a", None]}), label="y")
