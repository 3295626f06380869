"""The command for a machine with a GPU, rehearsed on the host at a tiny size."""

from argparse import Namespace

import pytest

from tests.gpu import journal, stages
from tests.gpu.__main__ import main


@pytest.mark.slow
def test_the_stages_run_and_a_second_run_repeats_nothing(tmp_path, capsys):
    command = ["--out", str(tmp_path), "--device", "xla", "--tiny", "--workers", "1", "--suite", ""]
    command += ["--stages", *[name for name in stages.STAGES if name not in ("networks", "npbench")]]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "official: skipped: no checkout" in printed and "the speed of jax.jit" in printed
    files = {path: path.read_text() for path in tmp_path.iterdir()}
    assert {path.stem for path in files} == {
        "smoke",
        "table",
        "main_job",
        "benchmark",
        "libraries",
        "features",
    }
    assert all('"outcome": "passed"' in text for text in files.values())
    assert main([*command, "--stages", "smoke"]) == 0
    assert main([*command, "--minutes", "0"]) == 3
    assert files == {path: path.read_text() for path in tmp_path.iterdir()}


def test_a_crash_fails_one_test_and_a_cut_turn_is_resumed(tmp_path, monkeypatch):
    source, path, gate = tmp_path / "test_made_up.py", tmp_path / "journal.jsonl", tmp_path / "gate"
    source.write_text(
        "import os, time\n"
        "def test_first(): assert True\n"
        "def test_crash(): os.abort()\n"
        f"def test_slow():\n    while not os.path.exists({str(gate)!r}): time.sleep(0.05)\n"
    )
    stage, options = stages.Stage([str(source)], {}, False), Namespace(tiny=False)

    def outcomes():
        return [entry.get("outcome") for entry in journal.read(path).values()]

    def cut_during_the_third(seconds, sleep=stages.time.sleep):
        sleep(seconds)
        if len(outcomes()) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages.time, "sleep", cut_during_the_third)
        stages.turn(stage, path, 120, options)
    assert outcomes() == ["passed", "failed", None]
    assert not stages.turn(stage, path, 0, options)
    gate.touch()
    assert stages.turn(stage, path, 120, options) and outcomes() == ["passed", "failed", "passed"]


def test_a_missing_device_is_refused_at_once(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path), "--device", "cuda:99"])
    assert "is not available" in capsys.readouterr().err
