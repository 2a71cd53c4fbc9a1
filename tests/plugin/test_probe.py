"""The probe's checks of a mount that changes meanwhile. tests/e2e/test_diagnose.py has a pod."""

import contextlib
import os

import pytest

from debugjob.diagnose.probe import in_pod


def test_a_file_that_goes_after_it_is_listed_is_no_fault_of_the_mount(tmp_path, monkeypatch):
    for name in ("checkpoint.tmp", "data.csv"):
        (tmp_path / name).write_text("1")
    entries = sorted(os.scandir(tmp_path), key=lambda entry: entry.name)
    (tmp_path / "checkpoint.tmp").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: contextlib.nullcontext(entries))
        assert in_pod.read(str(tmp_path)) == "listed, and read from data.csv"


def test_the_file_of_the_write_check_is_no_proof_that_the_mount_can_be_read(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(os, "fsync", lambda file: said.append(in_pod.read(str(tmp_path))))
    in_pod.write(str(tmp_path))
    assert said == ["listed; no file at its top"]


def test_a_mount_that_is_absent_fails(tmp_path):
    with pytest.raises(FileNotFoundError):
        in_pod.read(str(tmp_path / "absent"))
