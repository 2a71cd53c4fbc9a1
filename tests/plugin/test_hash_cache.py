"""A command that stays reads only the files that have changed, and misses no edit."""

import os
import time

import pytest

from debugjob import terminal
from debugjob.project import hash_cache
from debugjob.project.folders import find_project
from debugjob.project.upload import indexed, packed
from debugjob_api.protocol.bundle import index_of
from tests.support.waiting import eventually


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Indexes two files, and gives the names of those that it has read."""
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("x = 1\n")

    def index():
        paths = []
        monkeypatch.setattr(
            hash_cache, "index_of", lambda *given: paths.extend(given[1]) or index_of(*given)
        )
        upload = indexed(find_project(tmp_path, tmp_path), terminal)
        assert upload.index == index_of(tmp_path, os.listdir(tmp_path))
        return paths

    return index


@pytest.mark.usefixtures("settled")
def test_an_edit_that_keeps_the_size_and_the_time_is_seen(read, tmp_path):
    assert (read(), read()) == (["a.py", "b.py"], [])
    file = tmp_path / "a.py"
    before = file.stat()

    def edit():
        file.write_text("x = 2\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        return file.stat().st_ctime_ns != before.st_ctime_ns

    eventually(edit, "the file system's next tick")
    assert read() == ["a.py"]
    (tmp_path / "b.py").unlink()
    assert read() == []


def test_a_file_that_has_only_just_been_written_is_read_again(read, monkeypatch):
    monkeypatch.setattr(hash_cache, "_SETTLED_NANOSECONDS", 3600 * 10**9)
    assert read() == read() == ["a.py", "b.py"]


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(hash_cache, "settled_before", lambda: time.time_ns() + 10**9)


@pytest.mark.usefixtures("settled")
def test_the_first_rerun_reads_only_what_the_first_upload_could_not_vouch_for(read, tmp_path):
    with packed(find_project(tmp_path, tmp_path), terminal, extra={"a.py": b"other"}):
        assert read() == ["a.py"]


@pytest.mark.usefixtures("settled")
def test_a_secret_is_left_out_again_once_it_is_no_longer_asked_for(tmp_path):
    project = find_project(tmp_path, tmp_path)
    (tmp_path / ".env").write_text("TOKEN=1\n")
    (tmp_path / ".debugjobignore").write_text("!.env\n")
    assert ".env" in indexed(project, terminal).index
    (tmp_path / ".debugjobignore").unlink()
    assert indexed(project, terminal).secrets_skipped == [".env"]
