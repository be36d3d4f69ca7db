import asyncio
import json
from asyncio.subprocess import PIPE

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from botyard.bots.bot import Server
from botyard.errors import BotyardError
from botyard.store.store import Store
from botyard.tools.mcp import oauth
from botyard.tools.mcp.login import listening, log_in
from botyard.tools.tool import OutcomeUnknown
from tests.support.crm import crm_over_http, crm_server
from tests.support.oauth_server import Issuer
from tests.support.sdk_server import serving
from tests.support.waiting import free_port, until
from tests.support.yard import BOTYARD

NEEDS_LOGIN = "HTTP 401: it needs a login: run `botyard mcp login crm --bot helper`"


@pytest.fixture
async def issuer():
    issuer = Issuer()
    async with serving(issuer.app):
        yield issuer


@pytest.fixture
def stored(issuer, store):
    return store.oauth_login("helper", "crm", issuer.url)


@pytest.fixture
async def logged_in(issuer, stored):
    await stored.put((await consent(issuer.url)).model_dump_json())


async def browse(url, follow=True):
    async with httpx2.AsyncClient(follow_redirects=follow) as browser:
        return await browser.get(url)


async def consent(url, visit=browse, **more):
    async with listening(0) as redirect:
        return await log_in(Server("crm", "http", url=url), redirect, visit, **more)


async def start_login(yard, *args, **env):
    """Starts the command, and gives it with the address that it prints."""
    process = await asyncio.create_subprocess_exec(
        *(BOTYARD, "mcp", "login", "crm", *args),
        cwd=yard.root,
        env=yard.environment(**env),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
    )
    async for line in process.stdout:
        if line.startswith(b"http"):
            return process, line.decode().strip()
    raise AssertionError(await process.stderr.read())


@pytest.mark.slow
async def test_a_login_reaches_a_running_worker_and_a_logout_does_too(yard, issuer, connect):
    yard.bot(servers={"crm": {"url": issuer.url}})
    server = await connect({"url": issuer.url})
    assert server.problem == NEEDS_LOGIN

    login, address = await start_login(yard)
    await browse(address)
    assert await login.wait() == 0
    out, err = await login.communicate()
    await until(lambda: not server.problem)

    assert (out.splitlines()[-1], err) == (b'The bot "helper" is logged in to "crm".', b"")
    assert json.loads((await server.call("add", a=1, b=2)).text) == {"sum": 3}

    assert "logged out" in (await yard.cli("mcp", "logout", "crm")).out
    refused = await server.call("add", a=1, b=2)
    assert refused.error
    assert NEEDS_LOGIN in refused.text


@pytest.mark.slow
async def test_a_registered_client_logs_in_by_a_pasted_address(yard, issuer, stored):
    port = free_port()
    issuer.clients["ours"] = OAuthClientInformationFull(
        client_id="ours",
        client_secret="a-client-secret",
        token_endpoint_auth_method="client_secret_post",
        redirect_uris=[f"http://127.0.0.1:{port}/callback"],
    )
    yard.bot(servers={"crm": {"url": issuer.url}})
    login, address = await start_login(
        yard, "--client-id=ours", f"--port={port}", BOTYARD_MCP_CLIENT_SECRET="a-client-secret"
    )

    ended_at = (await browse(address, follow=False)).headers["location"]
    _, err = await login.communicate(f"oops\n{ended_at}\n".encode())

    assert (login.returncode, err) == (0, b"")
    assert json.loads(await stored.get())["tokens"]["access_token"] in issuer.access
    assert list(issuer.clients) == ["ours"]


@pytest.mark.slow
async def test_a_server_that_cannot_have_a_login_is_explained(yard, tmp_path):
    keyed = {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer fixed-key"}}
    yard.bot(servers={"local": crm_server(tmp_path), "keyed": keyed, "both": keyed})
    yard.bot(name="other", servers={"both": keyed})
    await yard.store()
    mends = {
        "locl": 'did you mean "local"?',
        "local": 'give it its secrets in "env"',
        "keyed": "remove its Authorization header",
        "both": "choose one with --bot",
    }

    runs = await asyncio.gather(*(yard.cli("mcp", "login", name) for name in mends))

    for done, mend in zip(runs, mends.values(), strict=True):
        assert (done.code, mend in done.err) == (2, True), done.err


async def test_a_refused_consent_is_reported(issuer):
    issuer.consents = False

    with pytest.raises(BotyardError, match=r'cannot log in to "crm": it was refused \(access_den'):
        await consent(issuer.url)


async def test_an_answer_to_another_login_is_not_accepted(issuer):
    with pytest.raises(BotyardError, match="State parameter mismatch"):
        await consent(issuer.url, lambda url: browse(url.replace("state=", "state=x")))
    assert not issuer.access


async def test_an_open_server_needs_no_login(tmp_path):
    async with crm_over_http(tmp_path) as entry:
        assert await consent(entry["url"]) is None


async def test_a_server_that_wants_a_login_only_for_calls_gets_one(issuer, stored, connect):
    issuer.lists_to_anyone = True
    server = await connect({"url": issuer.url})
    assert NEEDS_LOGIN in (await server.call("add", a=1, b=2)).text

    await stored.put((await consent(issuer.url)).model_dump_json())

    assert not (await server.call("add", a=1, b=2)).error


async def test_a_call_cut_off_after_a_renewal_is_unknown(logged_in, issuer, connect):
    issuer.lists_to_anyone = issuer.hangs_up_on_calls = True
    server = await connect({"url": issuer.url})
    issuer.access.clear()

    with pytest.raises(OutcomeUnknown):
        await server.call("add", a=1, b=2)
    assert issuer.renewals == 1


async def test_workers_renew_a_rotating_token_once_between_them(logged_in, issuer, store, connect):
    stores = [Store(store.connection.url) for _ in range(3)]
    workers = [await connect({"url": issuer.url}, store=own) for own in stores]

    for renewals in (1, 2):
        issuer.access.clear()
        calls = [worker.call("add", a=1, b=2) for worker in workers for _ in range(4)]
        assert not any(result.error for result in await asyncio.gather(*calls))
        assert issuer.renewals == renewals

    for worker, own in zip(workers, stores, strict=True):
        await worker.stop()
        await own.close()


async def test_a_token_near_its_end_is_renewed_before_it_is_refused(issuer, stored, connect):
    login = await consent(issuer.url)
    login.issued_at -= 3590
    await stored.put(login.model_dump_json())

    server = await connect({"url": issuer.url})

    assert (server.problem, issuer.renewals, issuer.refusals) == ("", 1, 0)


async def test_a_renewal_is_kept_when_its_worker_stops(logged_in, issuer, stored, connect):
    server = await connect({"url": issuer.url})
    issuer.access.clear()
    issuer.may_answer.clear()
    calling = asyncio.create_task(server.call("add", a=1, b=2))
    await until(lambda: issuer.renewals)

    calling.cancel()
    stopping = asyncio.create_task(server.stop())
    await asyncio.wait([calling])
    issuer.may_answer.set()
    await stopping

    assert json.loads(await stored.get())["tokens"]["refresh_token"] in issuer.refresh


async def test_a_logout_during_a_renewal_stands(logged_in, issuer, stored, connect):
    server = await connect({"url": issuer.url})
    issuer.access.clear()
    issuer.may_answer.clear()
    calling = asyncio.create_task(server.call("add", a=1, b=2))
    await until(lambda: issuer.renewals)

    await stored.delete()
    issuer.may_answer.set()

    assert (await calling).error
    assert await stored.get() is None


async def test_an_outage_of_the_issuer_keeps_the_login(logged_in, issuer, connect, monkeypatch):
    monkeypatch.setattr(oauth, "_RETRY_SECONDS", 0)
    issuer.access.clear()
    issuer.down = True

    server = await connect({"url": issuer.url})
    assert "its login was not renewed (no token came, but HTTP 503)" in server.problem

    issuer.down = False
    await until(lambda: not server.problem)


async def test_a_revoked_login_asks_for_a_new_one(logged_in, issuer, stored, connect):
    server = await connect({"url": issuer.url})
    issuer.access.clear()
    issuer.refresh.clear()

    assert NEEDS_LOGIN in (await server.call("add", a=1, b=2)).text
    await until(lambda: server.problem == NEEDS_LOGIN)
    assert await stored.get() is None


async def test_a_login_serves_one_bot_at_one_address(logged_in, issuer, connect):
    other_bot = await connect({"url": issuer.url}, bot="other")
    other_address = await connect({"url": f"{issuer.url}?tenant=2"})

    assert "it needs a login" in other_bot.problem
    assert "it needs a login" in other_address.problem


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_registered_client_sends_its_secret_as_it_must(issuer, stored, connect, method):
    async with listening(0) as redirect:
        issuer.clients["ours"] = OAuthClientInformationFull(
            client_id="ours",
            client_secret="a+b c",
            token_endpoint_auth_method=method,
            redirect_uris=[redirect.url],
        )
        entry = Server("crm", "http", url=issuer.url)
        with pytest.raises(BotyardError, match="Token exchange failed"):
            await log_in(entry, redirect, browse, client_id="ours", client_secret="wrong")
        login = await log_in(entry, redirect, browse, client_id="ours", client_secret="a+b c")
    await stored.put(login.model_dump_json())
    issuer.access.clear()

    assert ((await connect({"url": issuer.url})).problem, issuer.renewals) == ("", 1)


@pytest.mark.slow
async def test_a_call_that_needs_more_names_the_login_that_grants_it(yard, issuer, stored, connect):
    issuer.scopes_for = {"*": "read", "tools/list": "read", "tools/call": "write"}
    await stored.put((await consent(issuer.url)).model_dump_json())
    issuer.access.clear()  # The renewal's answer does not repeat the scopes.
    server = await connect({"url": issuer.url})
    refused = await server.call("add", a=1, b=2)
    assert "run `botyard mcp login crm --bot helper --scope 'read write'`" in refused.text

    yard.bot(servers={"crm": {"url": issuer.url}})
    login, address = await start_login(yard, "--scope", "read write")
    await browse(address)
    await login.communicate()

    assert not (await server.call("add", a=1, b=2)).error


async def test_a_second_consent_is_not_answered_by_a_reload_of_the_first(issuer):
    issuer.scopes_for = {"*": "profile", "tools/list": "read"}
    ended_at = []

    async def visit(page):
        for earlier in ended_at:
            await browse(earlier)
        ended_at.append((await browse(page)).url)

    login = await consent(issuer.url, visit)

    assert (len(ended_at), login.tokens.scope) == (2, "profile read")


async def test_a_scope_that_is_never_granted_is_asked_for_once(issuer):
    issuer.scopes_for, issuer.withheld = {"*": "admin", "tools/list": "admin"}, {"admin"}

    with pytest.raises(BotyardError, match='asks for a login for "admin" again'):
        await consent(issuer.url)
    assert len(issuer.access) == 1


async def test_a_login_asks_for_no_consent_past_its_limit(issuer, monkeypatch):
    monkeypatch.setattr("botyard.tools.mcp.consent.MOST_CONSENTS", 1)
    issuer.scopes_for = {"*": "profile", "tools/list": "read"}

    with pytest.raises(BotyardError, match="again after getting one"):
        await consent(issuer.url)
    assert len(issuer.access) == 1


async def test_a_login_can_ask_for_less_than_the_server_offers(issuer):
    issuer.scopes_for = {"*": "read write admin"}
    assert (await consent(issuer.url, scopes=["read"])).tokens.scope == "read"
