import asyncio
import logging
import os
import shlex
import signal
import sys

import psutil
import pytest

from botyard.tools.mcp import connection
from botyard.tools.tool import OutcomeUnknown
from tests.support import crm
from tests.support.crm import crm_server, effects, offer, pids, received, started
from tests.support.waiting import until


def in_shell(script, folder, **more):
    """An entry that runs `script`, in which CRM stands for the server's command."""
    entry = crm_server(folder)
    command = shlex.join([entry["command"], *entry["args"]])
    return {"command": "sh", "args": ["-c", script.replace("CRM", command)], **more}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_every_page_of_tools_passes_through_under_the_configured_name(connect, tmp_path):
    server = await connect(crm_server(tmp_path), name="sales")

    assert server.reports == [""]
    assert [(t.name, t.group, t.description, t.schema) for t in server.tools] == [
        (f"sales__{t['name']}", "sales", t["description"], t["inputSchema"]) for t in crm.TOOLS
    ]
    assert server.tool("lookup").read_only
    assert not server.tool("add_note").read_only


async def test_a_call_carries_its_own_name_and_an_idempotency_key(connect, tmp_path):
    name = "reports.v2." + "x" * 117
    offer(tmp_path, [{"name": name}])
    server = await connect(crm_server(tmp_path))

    result = await server.call(name, key="call-7", text="é\u2028")

    assert (result.text, result.error) == (f"{name} done", False)
    assert effects(tmp_path) == [{"tool": name, "args": {"text": "é\u2028"}}]
    assert received(tmp_path)[0]["_meta"]["botyard/idempotencyKey"] == "call-7"


async def test_calls_run_side_by_side_and_large_answers_arrive_whole(connect, tmp_path):
    server = await connect(crm_server(tmp_path))
    slow = asyncio.create_task(server.call("slow_read", seconds=100))

    echoes = await asyncio.gather(*(server.call("echo", text=str(n)) for n in range(50)))

    assert [echo.text for echo in echoes] == [str(n) for n in range(50)]
    assert len((await server.call("big", size=3_000_000)).text) == 3_000_000
    slow.cancel()


async def test_a_changed_list_is_followed_and_unchanged_tools_stay_the_same(connect, tmp_path):
    offer(tmp_path, [{"name": "old"}, {"name": "edited"}])
    server = await connect(crm_server(tmp_path))
    lookup = server.tool("lookup")

    offer(tmp_path, [{"name": "new"}, {"name": "edited", "description": "Better."}])
    await until(lambda: "crm__new" in server.names)

    assert "crm__old" not in server.names
    assert server.tool("edited").description == "Better."
    assert server.tool("lookup") is lookup
    assert server.reports == ["", ""]


async def test_a_death_is_noticed_and_mended_with_no_call(connect, tmp_path):
    server = await connect(crm_server(tmp_path))
    tools = server.tools

    os.kill(pids(tmp_path)[0], signal.SIGKILL)
    await until(lambda: len(server.reports) == 3)

    assert server.reports == ["", "it exited with status -9", ""]
    assert server.tools == tools
    assert (await server.call("echo", text="back")).text == "back"


async def test_a_death_during_a_write_is_unknown_and_the_write_is_not_repeated(connect, tmp_path):
    server = await connect(crm_server(tmp_path))
    writing = asyncio.create_task(server.call("slow_write", text="once", after=100))
    await until(lambda: effects(tmp_path))

    os.kill(pids(tmp_path)[0], signal.SIGKILL)

    with pytest.raises(OutcomeUnknown):
        await writing
    assert (await server.call("echo", text="back")).text == "back"
    assert [call["tool"] for call in started(tmp_path)] == ["slow_write", "echo"]


async def test_a_write_waits_for_a_new_server_if_the_dead_ones_output_is_open(connect, tmp_path):
    """A child holds the output open here. A busy worker that lags in reading it sees the same."""
    server = await connect(in_shell("sleep 100 & exec CRM", tmp_path))
    os.kill(dead := pids(tmp_path)[0], signal.SIGKILL)
    await until(lambda: not psutil.pid_exists(dead))
    await asyncio.sleep(0.1)

    assert not (await server.call("add_note", text="once")).error
    assert effects(tmp_path) == [{"tool": "add_note", "args": {"text": "once"}}]


async def test_a_call_under_way_does_not_keep_a_dead_server(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_LAST_ANSWERS_SECONDS", 0.2)
    server = await connect(in_shell("sleep 100 & exec CRM", tmp_path))
    writing = asyncio.create_task(server.call("slow_write", text="once", after=100))
    await until(lambda: effects(tmp_path))
    os.kill(dead := pids(tmp_path)[0], signal.SIGKILL)
    await until(lambda: not psutil.pid_exists(dead))
    await asyncio.sleep(0.1)

    assert (await server.call("echo", text="back")).text == "back"
    with pytest.raises(OutcomeUnknown):
        await writing


async def test_a_call_to_a_server_that_is_down_fails_and_a_later_one_revives_it(connect, tmp_path):
    fault = tmp_path / "fault"
    script = f"if [ -e {fault} ]; then echo no database >&2; exit 3; fi; exec CRM"
    server = await connect(in_shell(script, tmp_path))
    fault.touch()
    os.kill(pids(tmp_path)[0], signal.SIGKILL)
    await until(lambda: server.problem)

    refused = await server.call("add_note", text="lost")
    fault.unlink()
    accepted = await server.call("add_note", text="kept")

    assert refused.error
    assert "not made: it exited with status 3; its last output: no database" in refused.text
    assert not accepted.error
    assert effects(tmp_path) == [{"tool": "add_note", "args": {"text": "kept"}}]


async def test_a_frozen_server_is_replaced_after_a_call_times_out(connect, tmp_path, monkeypatch):
    server = await connect(crm_server(tmp_path))
    monkeypatch.setattr(connection, "LIST_SECONDS", 0.1)
    os.kill(frozen := pids(tmp_path)[0], signal.SIGSTOP)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(server.call("echo", text="anyone?"), 0.05)
    await until(lambda: server.problem)
    monkeypatch.undo()

    assert server.problem == "it does not answer"
    assert (await server.call("echo", text="back")).text == "back"
    assert gone(frozen)


async def test_a_missing_command_is_named(connect):
    server = await connect({"command": "no-such-server"})

    assert server.problem == 'cannot start "no-such-server": No such file or directory'
    assert server.tools == ()


async def test_a_server_that_never_answers_is_given_up(connect, monkeypatch):
    monkeypatch.setattr(connection, "START_SECONDS", 0.2)

    server = await connect({"command": "sh", "args": ["-c", "cat > /dev/null; true"]})

    assert server.problem == "it does not answer"


async def test_a_failed_start_is_explained_without_its_secret(connect, tmp_path):
    script = "echo bad key $API_KEY >&2; exit 1"

    server = await connect(in_shell(script, tmp_path, env={"API_KEY": "hunter2hunter2"}))

    assert server.problem == "it exited with status 1; its last output: bad key [secret]"


async def test_only_the_end_of_a_long_output_is_quoted(connect, tmp_path):
    server = await connect(in_shell("seq 1000 2000 >&2; echo no config >&2; exit 1", tmp_path))

    assert server.problem.endswith("| 2000 | no config")
    assert len(server.problem) < 1000


async def test_stray_output_goes_to_the_log_and_our_environment_stays_ours(
    connect, tmp_path, caplog, capfd, monkeypatch
):
    caplog.set_level(logging.INFO, "botyard")
    monkeypatch.setenv("OURS", "private")
    script = 'echo Welcome; echo "[$OURS] [$THEIRS]" >&2; exec CRM'

    server = await connect(in_shell(script, tmp_path, env={"THEIRS": "given"}))

    assert server.problem == ""
    await until(lambda: {"helper: crm: Welcome", "helper: crm: [] [given]"} <= {*caplog.messages})
    assert capfd.readouterr().err == ""


async def test_a_server_that_exits_unless_initialize_comes_first_is_reached(connect, tmp_path):
    script = """read -r line; case $line in *'"initialize"'*) (echo "$line"; cat) | CRM;; esac"""

    server = await connect(in_shell(script, tmp_path))

    assert server.reports == [""]


async def test_stopping_ends_the_server_and_what_it_started(connect, tmp_path):
    script = f"sleep 100 > /dev/null 2>&1 & echo $! > {tmp_path}/helper; exec CRM"
    server = await connect(in_shell(script, tmp_path))

    await server.stop()

    assert gone(pids(tmp_path)[0])
    await until(lambda: gone(int((tmp_path / "helper").read_text())), seconds=10)


async def test_a_stop_at_any_moment_of_a_reconnection_leaves_no_process(connect, tmp_path):
    for moment in range(6):
        server = await connect(crm_server(tmp_path))
        os.kill(pids(tmp_path)[-1], signal.SIGKILL)
        await asyncio.sleep(moment // 3 * 0.25 + moment % 3 * 0.005)
        await server.stop()

    assert all(map(gone, pids(tmp_path)))


@pytest.mark.slow
async def test_a_stubborn_server_does_not_outlive_a_killed_worker(yard, model, tmp_path):
    script = f"trap '' TERM; echo $$ > {tmp_path}/shell; CRM; sleep 100"
    yard.bot(model.toml, servers={"crm": in_shell(script, tmp_path)})
    worker = yard.start("worker")
    await until(lambda: pids(tmp_path) and len(psutil.Process(worker.process.pid).children()) > 1)

    await worker.kill()

    await until(lambda: gone(int((tmp_path / "shell").read_text())), seconds=15)


@pytest.mark.slow
async def test_a_third_party_server_works(connect):
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    server = await connect(entry, name="time")

    result = await server.call(
        "convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )

    assert "T21:00:00+09:00" in result.text
    assert (await server.call("get_current_time", timezone="Mars/Olympus")).error
