import asyncio
import gzip
import io
import json
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import pytest
import redis

from botyard.errors import BotyardError
from botyard.store import backup
from botyard.store.opening import FORMAT
from tests.support.helper import ANN, BOB
from tests.support.model import call, say
from tests.support.redis_server import RedisServer
from tests.support.waiting import until
from tests.support.yard import BOTYARD, Yard

BINARY = bytes(range(256))


@pytest.fixture
async def outside(tmp_path):
    async with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def url(store):
    return store.connection.url


@pytest.fixture
def client(url):
    with redis.Redis.from_url(url) as client:
        yield client


def content(url):
    """Every key, read by another way than a backup's."""
    with redis.Redis.from_url(url) as client:
        readers = {
            b"string": client.get,
            b"hash": client.hgetall,
            b"set": client.smembers,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
            b"stream": client.xrange,
        }
        return {key: readers[client.type(key)](key) for key in client.scan_iter()}


def backed_up(url, home):
    file = io.BytesIO()
    backup.back_up(url, home, file)
    return file


def lines(file):
    return [json.loads(line) for line in gzip.decompress(file.getvalue()).splitlines()]


def packed(lines):
    return gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode())


@pytest.mark.slow
async def test_every_kind_of_key_moves_to_an_outside_redis_by_the_commands(
    yard, url, client, outside, tmp_path
):
    client.set("by:blob:picture", BINARY, ex=5000)
    client.set(b"by:\xff", "")
    client.hset("by:hash", mapping={"Zoë\n\u2028": "📞", BINARY: "\0"})
    client.rpush("by:list", *range(1200), 0)
    client.sadd("by:set", "a", BINARY)
    client.zadd("by:zset", {"far": float("inf"), "now": 1798193555.123456789, "small": -1e-300})
    client.xadd("by:journal:a", {"fact": "one"}, id="1-0")
    client.xadd("by:journal:a", {"fact": "after a gap"}, id="7-0")
    client.expire("by:list", 900)
    expected = content(url)
    client.set("another:program", 1)
    client.hset("by:health:helper", "telegram", "fine")
    file = tmp_path / "all.backup"
    file.write_text("an older one, which anyone could read")

    assert (await yard.cli("backup", str(file))).code == 0
    restored = await yard.cli("restore", str(file), BOTYARD_REDIS_URL=outside.url)

    assert restored.code == 0, restored.err
    assert file.stat().st_mode & 0o777 == 0o600
    await outside.kill()
    await outside.start()
    assert content(outside.url) == expected
    with redis.Redis.from_url(outside.url) as there:
        assert 4700 < there.ttl("by:blob:picture") <= 5000 and 600 < there.ttl("by:list") <= 900
        assert there.ttl("by:hash") == -1


@pytest.mark.slow
async def test_a_backup_goes_through_a_pipe(yard, client, outside):
    client.set("by:blob:a", BINARY)
    script = '"$0" backup - | BOTYARD_REDIS_URL="$1" "$0" restore -'
    command = ["sh", "-c", script, BOTYARD, outside.url]

    await asyncio.to_thread(
        subprocess.run, command, cwd=yard.root, env=yard.environment(), check=True
    )

    assert content(outside.url)[b"by:blob:a"] == BINARY


@pytest.mark.slow
async def test_a_running_system_resumes_from_its_backup_and_repeats_no_write(
    helper, store, outside, tmp_path
):
    helper.define('[tools]\nauto = ["crm__*"]')
    helper.model.script(call("crm__slow_write", text="x", after=60), say("Perhaps saved."))
    service = helper.yard.start()
    helper.telegram.say("save it")
    await until(lambda: helper.effects)
    await store.connection.execute("SET", "rq:suspended", 1)
    helper.telegram.say("queued", BOB)
    await helper.inbox_holds(1, BOB)

    file = backed_up(store.connection.url, helper.yard.home)
    with pytest.raises(BotyardError, match="a gateway or worker is using this store"):
        backup.restore(store.connection.url, helper.yard.home, file, replace=True)
    await service.kill()
    moved = Yard(helper.yard.root)
    moved.env["BOTYARD_REDIS_URL"] = outside.url
    backup.restore(outside.url, moved.home, file, replace=False)
    try:
        await moved.serve()
        await helper.telegram.sees("unknown", ANN)
        await helper.telegram.replies(chat=BOB)
    finally:
        await moved.close()

    assert len(helper.effects) == 1
    assert helper.model.count == 3


async def test_a_gateway_alone_stops_a_restore(helper, url):
    helper.define(servers={})
    await helper.yard.serve(worker=False)
    await until(lambda: helper.telegram.called("getUpdates"))

    with pytest.raises(BotyardError, match="stop them all first"):
        backup.restore(url, helper.yard.home, backed_up(url, helper.yard.home), replace=True)


@pytest.mark.slow
async def test_a_backup_is_of_one_instant(yard, url, client):
    client.mset({f"by:count:{n}": 0 for n in range(300)})
    count_all = "for n = 0, 299 do redis.call('INCR', 'by:count:' .. n) end"
    done, seen = threading.Event(), set()

    def count():
        while not done.is_set():
            client.eval(count_all, 0)

    writer = threading.Thread(target=count)
    writer.start()
    try:
        while len(seen) < 5:
            keys = [key for key in lines(backed_up(url, yard.home)) if ":count:" in str(key)]
            (value,) = {key["rows"][0][0] for key in keys}
            seen.add(value)
    finally:
        done.set()
        writer.join()


async def test_data_is_replaced_only_when_asked_and_other_programs_keep_theirs(yard, url, client):
    client.set("by:kept", "old")
    client.set("another:program", 1)
    expected, file = content(url), backed_up(url, yard.home)
    client.set("by:kept", "new")
    client.hset("by:session:s", "job", "s-1")
    client.hset("rq:job:s-1", "status", "started")
    client.zadd("rq:wip:botyard", {"s-1:1": 0})
    client.set("by:restoring:of-one-that-was-killed:by:x", 1)
    before = content(url)

    with pytest.raises(BotyardError, match="add --replace"):
        backup.restore(url, yard.home, file, replace=False)
    assert content(url) == before

    backup.restore(url, yard.home, file, replace=True)
    assert content(url) == expected


async def test_a_server_that_runs_out_of_memory_keeps_its_data(yard, url, client, outside):
    client.mset({f"by:blob:{n}": b"private words" * 10_000 for n in range(100)})
    with redis.Redis.from_url(outside.url) as there:
        there.set("by:precious", 1)
        there.config_set("maxmemory", "6mb")

    with pytest.raises(BotyardError, match="maxmemory") as refusal:
        backup.restore(outside.url, yard.home, backed_up(url, yard.home), replace=True)

    assert "private" not in str(refusal.value)
    assert content(outside.url) == {b"by:precious": b"1"}


async def test_a_servers_open_database_moves_and_downloads_do_not(yard, url, outside, tmp_path):
    def opened(home, name):
        book = sqlite3.connect(home / "book.db", isolation_level=None)
        book.executescript("pragma journal_mode=wal; create table people(name)")
        book.execute("insert into people values (?)", [name])
        return closing(book)

    yard.write(".botyard/models/big.gguf", "can be fetched again")
    yard.write(".botyard/crm/Zoë.txt", "notes")
    last = yard.write(".botyard/last.backup", "the one being replaced")
    with opened(yard.home, "An"):
        backup.back_up(url, yard.home, file := io.BytesIO(), but=last)
    home = tmp_path / "elsewhere"
    (home / "crm").mkdir(parents=True)
    (home / "crm/Zoë.txt").write_text("other notes")
    (home / "unrelated").touch()

    with pytest.raises(BotyardError, match="add --replace"):
        backup.restore(outside.url, home, file, replace=False)
    assert (content(outside.url), (home / "crm/Zoë.txt").read_text()) == ({}, "other notes")
    backup.restore(outside.url, home, file, replace=True)

    with closing(sqlite3.connect(home / "book.db")) as book:
        assert book.execute("select name from people").fetchall() == [("An",)]
    assert {path.name for path in home.iterdir()} == {"book.db", "crm", "unrelated"}
    assert (home / "crm/Zoë.txt").read_text() == "notes"


async def test_a_newer_databases_log_is_not_left_beside_the_restored_one(yard, url):
    yard.write(".botyard/book.db", "old")
    file = backed_up(url, yard.home)
    log = yard.write(".botyard/book.db-wal", "newer writes")

    backup.restore(url, yard.home, file, replace=True)

    assert not log.exists()


@pytest.mark.slow
async def test_a_file_that_never_rests_fails_the_backup_and_the_last_one_stays(yard, store):
    (yard.home / "restless").symlink_to("/proc/sys/kernel/random/uuid")
    if not (yard.home / "restless").exists():
        pytest.skip("there is no /proc")
    last = yard.write("last.backup", "yesterday's")

    done = await yard.cli("backup", "last.backup")

    assert done.code == 1 and "restless keeps changing" in done.err
    assert last.read_text() == "yesterday's" and not list(yard.root.glob(".botyard-*"))


async def test_a_file_that_is_cut_or_changed_anywhere_is_refused(yard, url, client):
    client.set("by:blob:a", "words")
    file = backed_up(url, yard.home)
    whole = file.getvalue()
    cut = [whole[:n] for n in range(len(whole))]
    changed = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(10, len(whole))]

    for damaged in [*cut, *changed, whole + whole, packed(lines(file)[:-1])]:
        with suppress(BotyardError):
            backup.verify(io.BytesIO(damaged))
            assert damaged in changed and lines(io.BytesIO(damaged)) == lines(file), "a spare bit"


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "file", "name": "crm/../../../new", "data": ""},
        {"kind": "file", "name": "store/new", "data": ""},
        {"kind": "string", "name": "another:program", "ttl_ms": 0, "rows": [["x"]]},
    ],
)
async def test_a_backup_cannot_write_outside_botyards_own(yard, url, entry):
    *start, end = lines(backed_up(url, yard.home))
    before = content(url)

    with pytest.raises(BotyardError, match="damaged"):
        backup.restore(url, yard.home, io.BytesIO(packed([*start, entry, end])), replace=True)

    assert content(url) == before
    assert not list(yard.root.rglob("new"))


@pytest.mark.slow
async def test_a_bad_file_is_refused_in_a_sentence_before_the_store_is_opened(yard):
    header = {"kind": "botyard-backup", "format": FORMAT, "created": 0}
    (yard.root / "newer").write_bytes(packed([header | {"format": FORMAT + 1}, {"kind": "new"}]))
    (yard.root / "cut").write_bytes(packed([header]))
    refusals = {
        ("restore", "newer"): (2, "upgrade Botyard"),
        ("restore", "cut"): (1, "cut short"),
        ("restore", "absent"): (1, "absent: No such file"),
        ("backup", "bots"): (1, "not a regular file"),
        ("backup", "absent/file"): (1, "cannot write absent/file"),
    }

    for args, (code, words) in refusals.items():
        done = await yard.cli(*args)
        assert (done.code, words in done.err, done.err.count("\n")) == (code, True, 1), done.err
    assert not yard.home.exists()


@pytest.mark.slow
async def test_a_value_of_many_megabytes_in_one_line_is_restored(yard, url, client):
    client.mset({"by:blob:a": b"a" * 20_000_000, "by:blob:b": b"b" * 20_000_000, "by:blob:c": "c"})
    before, file = content(url), backed_up(url, yard.home)
    client.delete("by:blob:a", "by:blob:b", "by:blob:c")

    backup.restore(url, yard.home, file, replace=True)

    after = content(url)
    assert [after[key] == before[key] for key in before if b"blob" in key] == [True] * 3
