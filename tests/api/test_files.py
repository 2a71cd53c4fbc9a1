"""The two ends of a copy, on real folders."""

import json
import os

import pytest

from debugjob.errors import UsageError
from debugjob.targets.workload.kinds import kind_called
from debugjob.text.copy_paths import copy_paths
from debugjob_api.protocol.files.listing import CopyError, decode_listing, encode_listing
from debugjob_api.protocol.files.receiving import Receiver, objection_on_windows
from debugjob_api.protocol.files.sending import Sender

TOP, SUB = ["", "d", 0o755, 0, ""], ["sub", "d", 0o755, 0, ""]


def file(path, size=1, mode=0o644):
    return [path, "f", mode, size, ""]


def link(path, target):
    return [path, "l", 0o777, 0, target]


def receiver_of(top, *rows):
    receiver = Receiver(str(top), decode_listing(json.dumps([TOP, *rows]).encode()))
    receiver.prepare()
    return receiver


@pytest.mark.parametrize(
    "rows",
    [
        [file("../x")],
        [file("/x")],
        [SUB, file("sub/../../x")],
        [file("unlisted/x")],
        [file("x"), file("x")],
        [file("x\0")],
        [file("x", -1)],
        [file("x", "1")],
        [["x", "fifo", 0, 0, ""]],
        [link("x", "/etc")],
        [link("x", "..")],
        [SUB, link("sub/x", "../..")],
        [link("here", "."), SUB, link("sub/x", "../here/..")],
        [SUB, link("x", "sub"), file("x/y")],
        [7],
    ],
)
def test_a_listing_that_leads_outside_or_is_damaged_is_refused(rows):
    with pytest.raises(CopyError, match=r"outside the copy|damaged"):
        decode_listing(json.dumps([TOP, *rows]).encode())


def test_nothing_is_written_through_a_link_that_was_there(tmp_path):
    (top := tmp_path / "top").mkdir()
    (secret := tmp_path / "secret").write_text("mine")
    (top / "sub").symlink_to(tmp_path)
    (top / "x").symlink_to(secret)
    with pytest.raises(CopyError, match="sub is a link"):
        receiver_of(top, SUB, file("sub/secret"))
    receiver = receiver_of(top, file("x", mode=0o4755), link("y", "sub/secret"))
    receiver.write(0, b"!")
    [failure] = receiver.commit([])["failed"]
    assert failure.startswith("y: it would lead outside")
    assert (secret.read_text(), (top / "x").read_text()) == ("mine", "!")
    assert not (top / "x").stat().st_mode & 0o4000


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_copy_that_is_too_short_or_too_long_leaves_all_as_it_was(
    tmp_path, monkeypatch, has_nameless_files
):
    if not has_nameless_files:
        monkeypatch.setattr(
            os, "O_TMPFILE", os.O_DIRECTORY
        )  # Refused, as NFS refuses the real one.
    (tmp_path / "a").write_text("old")
    (tmp_path / "a").chmod(0o600)
    for data in (b"123", b"12345"):
        receiver = receiver_of(tmp_path, file("a", 2), SUB, file("sub/b", 2))
        with pytest.raises(CopyError, match=r"its end is missing|more came"):
            receiver.write(0, data)
            receiver.commit([])
        receiver.abort()
        assert (os.listdir(tmp_path), (tmp_path / "a").read_text()) == (["a"], "old")

    receiver = receiver_of(tmp_path, file("a", 3))
    for offset, data in ((0, b"ne"), (0, b"n"), (1, b"ew")):  # As after a drop.
        receiver.write(offset, data)
    receiver.commit([])
    assert ((tmp_path / "a").read_text(), (tmp_path / "a").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_file_that_changes_meanwhile_comes_whole_or_not_at_all(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in ("log", "removed", "replaced", "rewritten", "same"):
        (source / name).write_text("1234")
    os.mkfifo(source / "pipe")
    sender = Sender({"": str(source)})
    receiver = Receiver(str(tmp_path / "copy"), decode_listing(encode_listing(sender.entries)))
    receiver.prepare()

    with (source / "log").open("a") as log:
        log.write("56")
    (source / "other").write_text("a longer one")
    (source / "other").replace(source / "replaced")
    (source / "removed").unlink()
    receiver.write(0, sender.read(0, 14))
    (source / "rewritten").write_text("abcde")
    receiver.write(14, sender.read(14, 100))
    result = receiver.commit(sender.finish())
    receiver.abort()

    copied = {path.name: path.read_text() for path in (tmp_path / "copy").iterdir()}
    assert (copied, result["growing"]) == ({"log": "1234", "same": "1234"}, ["log"])
    assert [line.split(":")[0] for line in result["failed"]] == ["removed", "replaced", "rewritten"]
    assert sender.skipped == ["pipe: it is neither a file nor a folder"]


def test_a_file_with_no_size_is_not_taken_for_an_empty_one():
    with pytest.raises(CopyError, match="no size"):
        Sender({"": "/proc/self/status"})


def test_names_that_windows_would_misread():
    for path in ("a\\..\\b", "c:x", "sub/NUL.txt", "com1", "x.", "x /y"):
        assert objection_on_windows(path)
    assert not any(map(objection_on_windows, ("console.log", ".metadata", "a b/nullable")))


@pytest.mark.parametrize(
    ("platform", "local"),
    [("win32", "c:\\out"), ("win32", "d:/out"), ("linux", "./a:b"), ("linux", "out/12:30")],
)
def test_a_colon_in_a_local_path_names_no_session(monkeypatch, platform, local):
    monkeypatch.setattr("sys.platform", platform)
    assert copy_paths("train:a:b", local, kind_called) == ("train", "a:b", local, False)
    assert copy_paths(local, "train:", kind_called) == ("train", "", local, True)
    with pytest.raises(UsageError, match="neither"):
        copy_paths(local, local, kind_called)


def test_a_folder_that_another_copy_has_just_made_is_shared_and_not_removed(tmp_path, monkeypatch):
    make = os.mkdir

    def make_second(path, mode):
        make(path, mode)
        make(path, mode)

    monkeypatch.setattr(os, "mkdir", make_second)
    receiver_of(tmp_path / "results" / "host-1", SUB).abort()
    assert (tmp_path / "results" / "host-1" / "sub").is_dir()
