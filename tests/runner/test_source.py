import asyncio
import io
import threading

import pytest

from debugjob_api.protocol import bundle
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.tasks import Changes
from debugjob_runner.agent.source import Source


def upload(source, files, removed=()):
    archive = io.BytesIO()
    contents = {name: text.encode() for name, text in files.items()}
    changed = bundle.pack(source.root, [], archive, extra=contents).index
    held = bundle.decode_index(source.index())
    digest = bundle.digest_of({path: held[path] for path in held.keys() - removed} | changed)
    source.write_chunk("0", 0, archive.getvalue())
    return {"upload": "0", "digest": digest, "base": source.digest, "removed": removed}


async def ship(source, files, removed=()):
    await source.commit(upload(source, files, removed))


async def cut_off_commit(source, change):
    """As when the tunnel drops while the files are being written."""
    is_writing, may_go_on, loop = asyncio.Event(), threading.Event(), asyncio.get_running_loop()

    def wait(_paths):
        loop.call_soon_threadsafe(is_writing.set)
        may_go_on.wait()

    source.before_overwriting = wait
    call = asyncio.ensure_future(source.commit(change))
    await is_writing.wait()
    call.cancel()
    await asyncio.wait([call])
    may_go_on.set()


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_commit_whose_tunnel_drops_can_be_asked_for_again(tmp_path, has_ended):
    async def scenario():
        source = Source(tmp_path / "src", tmp_path, changes := Changes())
        await ship(source, {"a.py": "first"})
        for files in ({"a.py": "second"}, {"results": ""}):
            (source.root / "results").mkdir(exist_ok=True)
            await cut_off_commit(source, change := upload(source, files))
            await changes.until(lambda: not (has_ended and source.is_changing))
            if "results" in files:
                with pytest.raises(Refused, match="results is now a file"):
                    await source.commit(change)
            else:
                await source.commit(change)
                assert source.digest == change["digest"]
        assert (source.root / "a.py").read_text() == "second"

    asyncio.run(scenario())


def test_a_sync_that_fails_half_way_no_longer_claims_the_old_source(tmp_path):
    async def scenario():
        source = Source(tmp_path / "src", tmp_path, Changes())
        await ship(source, {"a.py": "first"})
        first = source.digest, bundle.decode_index(source.index())["a.py"]
        (source.root / "results/of the program").mkdir(parents=True)
        with pytest.raises(Refused, match="results is now a file"):
            await ship(source, {"a.py": "second", "results": ""})
        assert source.digest != first[0]
        assert bundle.decode_index(source.index())["a.py"] != first[1]
        assert (source.root / "results/of the program").exists()

    asyncio.run(scenario())


def test_a_file_that_was_deleted_is_spared_if_the_program_has_written_to_it(tmp_path):
    async def scenario():
        source = Source(tmp_path / "src", tmp_path, Changes())
        await ship(source, {"old.py": "", "scores.csv": "shipped"})
        (source.root / "scores.csv").write_text("of the program")
        await ship(source, {}, removed=["old.py", "scores.csv"])
        assert [path.name for path in source.root.iterdir()] == ["scores.csv"]

    asyncio.run(scenario())
