from prometheus_client.parser import text_string_to_metric_families

from tests.support.model import call, say


async def scrape(client):
    families = text_string_to_metric_families(await client.page("/metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


async def test_metrics_count_runs_stops_and_spend_and_hold_nothing_private(serve, model):
    site = await serve("[limits]\nsteps = 2")
    api, scraper = await site.api("payroll"), await site.stranger()
    model.script(say("Hello.", usage=(1000, 100)))
    await api.ask("my diagnosis")
    seen = await scrape(scraper)
    assert seen["botyard_spend_today_usd", "helper"] == 0.0045
    assert seen["botyard_spend_today_tokens", "helper"] == 1100
    model.respond = lambda body: call("made_up")
    await api.ask("loop")
    seen = await scrape(scraper)
    outcomes = [seen["botyard_runs_total", "helper", o] for o in ("done", "stopped", "failed")]
    assert outcomes == [1, 1, 0]
    assert seen["botyard_stops_total", "helper", "steps"] == 1
    assert not any(word in str(seen) for word in ("diagnosis", "payroll", "made_up"))


async def test_metrics_show_a_queue_that_no_worker_serves(serve):
    site = await serve(worker=False)
    api = await site.api()
    await api.say(await api.open(), "hi")
    seen = await scrape(await site.stranger())
    assert (seen["botyard_queue_depth",], seen["botyard_workers",]) == (1, 0)
    assert seen["botyard_queue_age_seconds",] > 0


async def test_metrics_need_a_key_from_anywhere_but_this_machine(serve):
    site = await serve(worker=False)
    scraper, api = await site.stranger(), await site.api(role="reader")
    for headers in ({"Host": "gateway:8700"}, {"X-Forwarded-For": "192.0.2.7"}):
        assert (await scraper.get("/metrics", headers=headers)).status_code == 401
        assert (await api.get("/metrics", headers=headers)).status_code == 200
