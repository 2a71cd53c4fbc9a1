"""What the agent makes of a curve. tests/e2e/test_memory.py has the kernel's kill."""

import pytest

from debugjob_api.protocol.pace import Place
from debugjob_runner.agent import cgroup
from debugjob_runner.agent.memory.account import account_of
from debugjob_runner.agent.memory.allocations import Sighting
from debugjob_runner.agent.memory.curve import Curve, Point

MI = 2**20
OWNERS = {1: (0, ""), 2: (1, ""), 3: (1, "0")}


def curve_of(seconds, *sizes, elsewhere=lambda time: 0, line=lambda time: 1):
    """Each of `sizes` gives a process's mebibytes at a time, or None before it has begun."""
    curve = Curve()
    for tick in range(int(seconds * 2) + 1):
        time = tick / 2
        processes = {n: int(size(time) * MI) for n, size in enumerate(sizes, 1) if size(time)}
        used = sum(processes.values()) + elsewhere(time) * MI
        curve.add(Point(time, used, processes, dict.fromkeys(processes, f"a.py:{line(time)}")))
    return curve


def level(_time):
    return 200


@pytest.mark.parametrize(
    ("seconds", "size", "expected"),
    [
        (
            30,
            lambda t: 200 + 500 * (t >= 30),
            "it was a sudden peak: rank 1 grew from 200Mi to 700Mi within 1s",
        ),
        (
            30,
            lambda t: 200 + 20 * t,
            "it looks like a leak: rank 1 grew steadily from 200Mi to 800Mi over 30s",
        ),
        (6, lambda t: 200 + 100 * t, "it looks like a leak: rank 1 grew steadily"),
        (60, lambda t: 200 + 100 * (t // 10), "it looks like a leak: rank 1 grew steadily"),
        (900, lambda t: 200 + t + 200 * (t % 3 == 0), "it looks like a leak: rank 1 grew steadily"),
        (900, lambda t: 200 + t / 10 + 900 * (t >= 900), "it was a sudden peak: rank 1"),
        (300, lambda t: 200 + 300 * (t % 60 == 0), "it was a sudden peak: rank 1"),
        (600, lambda t: 200 + 30 * max(t - 580, 0), "rank 1 grew from 200Mi to 800Mi within 2"),
        (60, lambda t: 700, "no growth was seen before the kill: 900Mi was in use, and rank 1 had"),
    ],
    ids=[
        "peak",
        "leak",
        "fast leak",
        "stairs",
        "leak under steps",
        "peak on a small leak",
        "earlier peaks",
        "long save",
        "level",
    ],
)
def test_the_shape_and_the_rank(seconds, size, expected):
    curve = curve_of(seconds, level, size)
    assert account_of(curve, OWNERS, []).startswith(expected)
    assert len(curve.points) <= 256


def test_imports_are_no_leak():
    curve = curve_of(25, lambda t: 10 + 15 * min(t, 22) + 100 * (t >= 25))
    curve.settled_at = 21
    assert account_of(curve, OWNERS, []).startswith("it was a sudden peak: rank 0")


def test_a_copy_that_takes_seconds_is_a_peak_while_it_stays_on_its_line():
    def shape(line):
        curve = curve_of(14, lambda t: 200 + 80 * max(t - 8, 0), line=line)
        seen = [Sighting(13, 1, Place("a.py", 9, "<module>", "", "", ""), True)]
        return account_of(curve, OWNERS, seen).partition(":")[0]

    assert shape(lambda t: 9 if t > 8 else 5) == "it was a sudden peak"
    assert shape(lambda t: 9 if t % 2 else 5) == "it looks like a leak"


def test_all_that_grew_are_named_and_a_fork_is_not():
    def leak(time):
        return 200 + 20 * time

    curve = curve_of(30, leak, leak, lambda t: 780 * (t > 29), elsewhere=lambda t: -780 * (t > 29))
    assert "ranks 0-1 grew steadily by up to 600Mi each" in account_of(curve, OWNERS, [])
    assert ": rank 1/worker 0 grew" in account_of(curve_of(30, level, level, leak), OWNERS, [])


def test_a_fork_that_is_first_seen_large_has_grown_by_what_no_parent_had():
    curve = curve_of(30, lambda t: 20, lambda t: 0, lambda t: 170 * (t >= 30))
    assert "rank 1/worker 0 grew from 20Mi to 170Mi" in account_of(curve, OWNERS, [])
    shrunk = curve_of(30, lambda t: 170 if t < 25 else 20, lambda t: 0, lambda t: 170 * (t >= 30))
    assert "worker 0 grew" not in account_of(shrunk, OWNERS, [])


def test_no_rank_is_named_for_memory_that_is_not_its_own():
    curve = curve_of(30, lambda t: 200 + t, elsewhere=lambda t: 20 * t)
    assert "but in no rank" in account_of(curve, OWNERS, [])


def test_a_line_is_only_as_sure_as_its_sightings():
    curve = curve_of(30, level, lambda t: 200 + 500 * (t >= 30))

    def where(*sightings):
        seen = [
            Sighting(time, process, Place("a.py", line, "<module>", "", "", ""), is_sure)
            for time, process, line, is_sure in sightings
        ]
        return account_of(curve, OWNERS, seen).partition("within 1s, ")[2]

    assert where((30, 2, 9, False), (30, 2, 9, False), (30, 2, 8, True)) == "at a.py:8"
    assert where((30, 2, 9, False)) == "at or shortly before a.py:9"
    assert where((10, 2, 8, True), (30, 1, 8, True)) == "at a line that was not seen"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"memory.max": "100\n", "memory.stat": "anon 7\nfile 50\nshmem 2\nanon_thp 4\n"},
            (9, 100),
        ),
        ({"memory.max": "max\n", "memory.stat": "anon 7\n"}, (7, None)),
        (
            {
                "memory/memory.limit_in_bytes": "9223372036854771712\n",
                "memory/memory.stat": "rss 5\ntotal_rss 7\ntotal_rss_huge 4\ntotal_shmem 2\n",
            },
            (9, None),
        ),
        ({}, (0, None)),
    ],
)
def test_both_versions_of_cgroups_are_read(tmp_path, files, expected):
    (tmp_path / "sys/fs/cgroup/memory").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "sys/fs/cgroup" / name).write_text(text)
    assert (cgroup.memory_in_use(str(tmp_path)), cgroup.memory_limit(str(tmp_path))) == expected
