"""The NPBench command, on a checkout in that layout with kernels of our own."""

import json

import pytest

from tests.benchmarks.npbench import main

START = "import numpy as np\ndef start(n):\n    return np.arange(n * 1.0)\n"
RUNNING = "def kernel(n, x):\n    for i in range(1, n):\n        x[i] += x[i - 1]\n"
KERNELS = {
    "running": RUNNING,
    "reading": "def kernel(n, x):\n    return x * 2 if x[1] > 0 else x\n",
    "differing": "def kernel(n, x):\n    x[0] = len(np.__name__)\n",
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "npbench/benchmarks/all"
    folder.mkdir(parents=True)
    (tmp_path / "bench_info").mkdir()
    for name, source in KERNELS.items():
        (folder / f"{name}.py").write_text(START)
        (folder / f"{name}_numpy.py").write_text(f"import numpy as np\n{source}")
        info = {
            "module_name": name,
            "relative_path": "all",
            "func_name": "kernel",
            "parameters": {"M": {"n": 9}},
        }
        info |= {"input_args": ["n", "x"], "array_args": ["x"], "output_args": ["x"]}
        info["init"] = {"func_name": "start", "input_args": ["n"], "output_args": ["x"]}
        (tmp_path / f"bench_info/{name}.json").write_text(json.dumps({"benchmark": info}))
    (folder / "running_jax.py").write_text("def kernel(n, x):\n    return x.cumsum()\n")
    monkeypatch.setenv("NPBENCH_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.slow
def test_every_version_is_timed_and_checked(checkout):
    page, picture = checkout / "page.md", checkout / "chart.png"
    assert main(["--write", str(page), "--chart", str(picture)])  # one of them is wrong
    rows = {row[1]: row[3:-1] for line in page.read_text().splitlines() if len(row := line.split("|")) == 8}
    cells = {name.strip(): ["timed" if "(" in x else x.strip() for x in row] for name, row in rows.items()}
    assert cells["running"] == ["timed", "timed", "timed", "none"]
    assert cells["reading"] == ["timed", "reads values", "none", "none"]
    assert cells["differing"] == ["wrong", "wrong", "none", "none"]
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_without_a_checkout_it_says_what_to_set(monkeypatch, capsys):
    monkeypatch.delenv("NPBENCH_DIR", raising=False)
    with pytest.raises(SystemExit):
        main([])
    assert "NPBENCH_DIR" in capsys.readouterr().err
