import os

import pytest

import arrayx as ax
from arrayx._xla import disk
from tests.helpers import counted

pytestmark = pytest.mark.not_for_meshes("their programs are not kept on disk")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARRAYX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiles(device, size=3):
    """How many programs a fresh process would compile for one small job."""
    ax.xla.clear_cache()
    with counted() as moved:
        assert ax.linalg.det(ax.eye(size, device=device) * 2).item() == pytest.approx(2**size)
    return moved["compiles"]


def test_a_program_is_compiled_once_into_a_private_directory(folder, compiled):
    assert [compiles(compiled), compiles(compiled), compiles(compiled, 4)] == [1, 0, 1]
    assert folder.stat().st_mode & 0o777 == 0o700 and len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:-9] + bytes(9)])
def test_a_damaged_entry_is_replaced(folder, compiled, damage):
    compiles(compiled)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(compiled), compiles(compiled)] == [1, 0]


def test_a_directory_that_others_can_write_to_is_not_used(folder, compiled):
    compiles(compiled)
    folder.chmod(0o777)
    assert compiles(compiled) == 1


def test_the_cache_is_off_where_ownership_cannot_be_checked(folder, compiled, monkeypatch):
    compiles(compiled)
    monkeypatch.delattr(os, "getuid")  # as on Windows
    assert [compiles(compiled), compiles(compiled, 4), len(list(folder.iterdir()))] == [1, 1, 1]
    assert disk.directory() is None


def test_an_unusable_place_is_harmless(folder, compiled):
    folder.write_text("a file")
    assert [compiles(compiled), compiles(compiled)] == [1, 1]


def test_old_entries_make_room_and_other_files_stay(folder, compiled, monkeypatch):
    compiles(compiled)
    (first,) = folder.iterdir()
    os.utime(first, (0, 0))
    (folder / "notes.xla").write_bytes(bytes(1 << 20))
    monkeypatch.setattr(disk, "MAX_BYTES", 2 * first.stat().st_size)
    compiles(compiled, 4)
    assert not first.exists() and (folder / "notes.xla").exists() and len(list(folder.iterdir())) == 2
