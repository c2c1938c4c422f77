import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gan_ratio import __version__, load
from gan_ratio.runs.config import gather


def test_help_needs_no_heavy_import():
    code = (
        "import sys, gan_ratio.cli.main; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_version_needs_no_command():
    line = [sys.executable, "-m", "gan_ratio", "--version"]
    assert subprocess.check_output(line, text=True) == f"{__version__}\n"


def test_demo(cli, tmp_path, events):
    code, out, _ = cli("demo", "--out", tmp_path / "demo", "--seed", 7)
    assert (code, out.count("pass:")) == (0, 3)
    scalars = events(tmp_path / "demo")["scalars"]
    steps, exact = np.array(scalars["kl_forward/exact"]).T
    assert exact[0] == pytest.approx(1.5768, abs=1e-4)
    assert exact[-1] <= 0.01
    assert np.array(scalars["kl_forward/probe"]) == pytest.approx(np.c_[steps, exact], abs=0.08)
    assert {"js/implied", "js/exact", "js/exact_live"} < set(scalars)
    assert Image.open(tmp_path / "demo/demo.png").width > 1000


def test_a_failed_demo_exits_non_zero(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("gan_ratio.demo.check.STEPS", 2)
    monkeypatch.setattr("gan_ratio.demo.check.SIZES", (100, 200))
    code, out, _ = cli("demo", "--out", tmp_path / "demo")
    assert code == 1
    assert "FAIL: exact KL" in out


def test_train_prints_a_summary_and_nothing_stray(tmp_path, blobs):
    np.save(tmp_path / "x.npy", blobs[:600])
    (tmp_path / "c.yaml").write_text("steps: 500\nlr-g: 1e-3\nprobe_every: 10\n")
    command = ["train", "x.npy", "--out", "run", "--config", "c.yaml", "--steps", "10"]
    done = subprocess.run(
        [sys.executable, "-m", "gan_ratio", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert all(" left" in line for line in done.stderr.splitlines() if line), done.stderr
    for expected in (
        "600 rows",
        "120 held out",
        "KL(p||q)",
        "tensorboard --logdir run",
        "gan-ratio sample run",
    ):
        assert expected in done.stdout
    settings = json.loads((tmp_path / "run/settings.json").read_text())
    assert (settings["steps"], settings["lr_g"]) == (10, 1e-3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "r1: 1e-2\r\ndrop: größe\r\n".encode("utf-8-sig")),
        ("a.yml", "r1: 0.01\ndrop: [größe]\n".encode("utf-16")),
        ("a.json", '{\n\t"r1": 0.01,\n\t"drop": ["größe"]\n}'.encode()),
        ("a.toml", 'r1 = 0.01\ndrop = ["größe"]\n'.encode("utf-8-sig")),
    ],
)
def test_configs_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert gather(tmp_path / name, {}) == {"r1": 0.01, "drop": ("größe",)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("rign", "did you mean 'ring'"),
        ("ring --stepz 3", "did you mean '--steps'"),
        ("ring --steps 0", "steps"),
        ("ring --steps 5 --minutes 1", "not both"),
        ("ring --minutes nan", "finite"),
        ("ring --objective hinj", "did you mean 'hinge'"),
        ("ring --config bad.yaml", "did you mean 'lr_g'"),
        ("ring --config none.yaml", "cannot read"),
        ("ring --network conv", "does not suit"),
        ("ring --held-out 1.5", "between 0 and 1"),
        ("ring --device tpu9", "unknown device"),
        ("few.npy", "too little data"),
        ("nan.npy", "NaN"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    np.save("few.npy", np.arange(3.0))
    np.save("nan.npy", np.full(100, np.nan))
    (tmp_path / "bad.yaml").write_text("lrg: 1")
    code, _, error = cli("train", *words.split(), "--out", "run")
    assert (code, error.count("\n")) == (2, 1)
    assert cause in error
    assert not (tmp_path / "run").exists()


def test_nothing_is_replaced_unasked(cli, blob_run, blobs, tmp_path):
    data = tmp_path / "x.csv"
    pd.DataFrame(blobs).to_csv(data, index=False, header=["a", "b"])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for words in (
        ("train", "ring", "--out", blob_run),
        ("train", data, "--out", tmp_path, "--overwrite"),
        ("train", data, "--out", data),
        ("demo", "--out", blob_run),
        ("sample", blob_run, "-n", 1, "--out", data),
        ("sample", blob_run, "-n", 1, "--out", blob_run / "readings.csv", "--overwrite"),
        ("score", blob_run, data, "--out", data, "--overwrite"),
        ("export", blob_run, "--out", blob_run / "checkpoint.pt", "--overwrite"),
        ("compare", data, data, "--report", data, "--overwrite"),
    ):
        assert cli(*words)[0] == 2, words
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_sample_and_score_match_the_api(cli, blob_run, tmp_path):
    run = load(blob_run)
    for name in ("x.npy", "x.csv", "x.png"):
        assert cli("sample", blob_run, "-n", 5000, "--seed", 3, "--out", tmp_path / name)[0] == 0
    x = run.sample(5000, seed=3)
    assert np.array_equal(np.load(tmp_path / "x.npy"), x)
    assert pd.read_csv(tmp_path / "x.csv").to_numpy() == pytest.approx(x)
    assert cli("score", blob_run, tmp_path / "x.npy", "--out", tmp_path / "g.csv")[0] == 0
    assert pd.read_csv(tmp_path / "g.csv").log_ratio.to_numpy() == pytest.approx(run.log_ratio(x))
    assert (
        "Acceptance rate"
        in cli("sample", blob_run, "-n", 9, "--refine", "--out", tmp_path / "r.npy")[1]
    )
    assert cli("sample", blob_run, "-n", 9, "--out", tmp_path / "x.gif")[0] == 2
    assert not list(tmp_path.glob(".*"))


def test_compare_json_is_one_object(cli, tmp_path, rng):
    np.save(tmp_path / "p.npy", rng.normal(1, 1, 500))
    np.save(tmp_path / "q.npy", rng.normal(0, 1, 500))
    result = json.loads(cli("compare", tmp_path / "p.npy", tmp_path / "q.npy", "--json")[1])
    assert list(result["js"]) == ["value", "low", "high", "status", "reason"]
    assert result["kl_forward"]["low"] < 0.5 < result["kl_forward"]["high"]
    assert result["p_value"] < 1e-6
