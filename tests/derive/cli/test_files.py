import errno
import os
import stat

import pytest

from derive import DeriveError
from derive.cli.files import write_files


@pytest.mark.parametrize("mishap", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_an_error_in_the_second_file_leaves_both_as_they_were(tmp_path, monkeypatch, mishap):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text("old")
    mishaps = iter([None, mishap])

    def fsync(descriptor):
        if error := next(mishaps):
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(DeriveError if isinstance(mishap, OSError) else KeyboardInterrupt):
        write_files({first: b"new", second: b"new"})
    assert list(tmp_path.iterdir()) == [first]
    assert first.read_text() == "old"


def test_a_link_and_the_permissions_survive(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o640)
    link.symlink_to(file)
    write_files({link: b"new"})
    assert link.is_symlink()
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_files({pipe: b"through"})
    assert os.read(reader, 100) == b"through"
    os.close(reader)
    assert pipe.is_fifo()
