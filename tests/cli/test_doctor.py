import json

from tests.support.crm import crm_server
from tests.support.model import fail
from tests.support.waiting import free_port

KEY = "key-that-must-stay-hidden"


def rows(done, kind, key):
    listed = map(json.loads, done.out.splitlines())
    return {key(row): row for row in listed if row["kind"] == kind}


async def test_a_sound_bot_gets_its_settings_with_their_sources_and_its_costs(
    yard, model, telegram
):
    yard.write(".env", f"STEPS=7\nMY_KEY={KEY}\n").chmod(0o600)
    yard.write("skills/refunds/SKILL.md", "---\ndescription: How to refund an order.\n---\nSo.")
    yard.bot(
        'secrets = ["${MY_KEY}"]',
        model.toml,
        telegram.toml(),
        '[limits]\nsteps = "${STEPS}"\nseconds = 60',
        '[[cron]]\nname = "review"\nevery = "1h"\nprompt = "Review."',
        servers={"crm": crm_server(yard.root)},
    )
    done = await yard.cli("doctor", "--json")
    assert done.code == 0, done.out + done.err
    assert KEY not in done.out

    settings = rows(done, "setting", lambda row: row["key"])
    assert {
        key: (settings[key]["value"], settings[key]["source"])
        for key in ("limits.steps", "limits.seconds", "limits.usd_per_run", "telegram.token")
    } == {
        "limits.steps": (7, "bot.toml, STEPS from .env"),
        "limits.seconds": (60, "bot.toml"),
        "limits.usd_per_run": (1.0, "default"),
        "telegram.token": ("[secret]", "bot.toml"),
    }
    assert settings["BOTYARD_PORT"]["source"] == "environment"
    assert settings["roles.admin.approve"]["value"] == ["*"]
    assert [settings[f"cron[0].{key}"]["source"] for key in ("every", "overlap")] == [
        "bot.toml",
        "default",
    ]

    checked = rows(done, "check", lambda row: row["subject"])
    assert {"store", "model", "Telegram token", "MCP server crm", "skill refunds"} <= set(checked)
    costs = rows(done, "cost", lambda row: (row["channel"], row["role"]))
    assert costs["telegram", "admin"]["tool_tokens"] < costs["api", "admin"]["tool_tokens"]
    assert costs["api", "reader"]["available"] < costs["api", "admin"]["available"]
    assert 0 < costs["telegram", "member"]["skill_tokens"] < 50


async def test_every_fault_is_told_with_its_mend(yard, model):
    model.respond = lambda body: fail(401)
    yard.write("skills/bad/SKILL.md", "No head.")
    yard.bot(
        model.toml,
        '[telegram]\ntoken = "${TELEGRAM_BOT_TOKEN}"',
        servers={"gone": {"command": "./no-such-program"}},
    )
    done = await yard.cli("doctor")
    assert (done.code, done.err) == (1, "")
    faults = [line for line in done.out.splitlines() if line.startswith("  fault")]
    told = ["model: ", "add TELEGRAM_BOT_TOKEN=", "skills/bad/SKILL.md", "bots/helper/mcp.json"]
    assert [said in fault for said, fault in zip(told, faults, strict=True)] == [True] * 4
    assert done.out.endswith("Faults: 4. Warnings: 0.\n")


async def test_a_pattern_that_matches_no_tool_is_a_warning(yard, model):
    yard.bot(model.toml, '[tools]\ndeny = ["discover_tool", "discover_*"]')
    done = await yard.cli("doctor", "helper", "--json")
    deny = rows(done, "check", lambda row: row["subject"])["tools.deny"]
    assert (done.code, deny["status"]) == (0, "warning")
    assert deny["detail"] == '"discover_tool" matches no tool; did you mean "discover_tools"?'


async def test_a_store_that_is_down_is_a_fault_and_the_rest_is_still_checked(yard, model):
    yard.bot()
    yard.write(".env", f"BOTYARD_MODEL=openai-compatible:tiny\nOPENAI_BASE_URL={model.url}")
    url = f"redis://:{KEY}@127.0.0.1:{free_port()}/0"
    done = await yard.cli("doctor", "--json", BOTYARD_REDIS_URL=url)
    checked = rows(done, "check", lambda row: row["subject"])
    assert (done.code, checked["store"]["status"], len(model.requests)) == (1, "fault", 1)
    assert KEY not in done.out + done.err
    chosen = rows(done, "setting", lambda row: row["key"])["model"]
    assert (chosen["value"], chosen["source"]) == ("tiny", "BOTYARD_MODEL from .env")
