import errno
import os
import stat

import pytest

from shapeful.errors import ModelError
from shapeful.graph.saving import write_whole


def test_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelError, match="cannot be written: No space left"):
        write_whole(tmp_path / "model", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"old"}


def test_a_new_file_is_made_as_any_other_in_its_folder(tmp_path, monkeypatch):
    """On Windows, a file keeps the permissions of the folder in which it was made."""
    entries = []
    monkeypatch.setattr(os, "fsync", lambda _: entries.extend(map(os.stat, tmp_path.iterdir())))
    write_whole(tmp_path / "model", b"new")
    (tmp_path / "plain").touch()
    assert [each.st_mode for each in entries] == [(tmp_path / "plain").stat().st_mode]
    assert (tmp_path / "model").stat().st_mode == entries[0].st_mode


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "model").touch(0o600)
    write_whole(tmp_path / "model", b"new")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode stops root.
    with pytest.raises(ModelError, match="Permission denied"):
        write_whole(tmp_path / "model", b"new")
    assert (tmp_path / "model").read_bytes() == b"old"
