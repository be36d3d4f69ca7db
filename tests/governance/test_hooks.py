from tests.support.model import call, say

HOOKS = """
from botyard.extend import Refuse

def before_tool(call):
    if call.tool == "crm__refund":
        if call.args["amount"] > 100:
            raise Refuse(f"Over 100 is not for a {call.role}.")
        return {**call.args, "order": call.args["order"].upper()}
    if call.tool == "crm__add_note":
        raise KeyError("a bug")

async def after_tool(call, text):
    if call.tool == "crm__echo":
        raise KeyError("a bug")
    return text.replace("gold", "[tier]")
"""


async def test_hooks_correct_refuse_and_redact_and_a_failing_one_refuses(helper):
    helper.yard.write("hooks.py", HOOKS)
    await helper.serve('[tools]\nauto = ["*"]')

    await helper.ask(
        "go",
        call("crm__refund", order="a7", amount="1,000"),
        call("crm__refund", order="a7", amount=5),
        call("crm__add_note", text="x"),
        call("crm__lookup", name="An"),
        call("crm__echo", text="unchecked"),
        say("ok"),
    )

    too_much, _, failed, redacted, withheld = helper.results
    assert helper.effects == [("refund", {"order": "A7", "amount": 5})]
    assert too_much == "Refused: Over 100 is not for a member."
    assert failed.startswith("Refused")
    assert redacted == "An: [tier] customer since 2019"
    assert "unchecked" not in withheld


async def test_a_broken_hooks_file_stops_the_start(helper):
    helper.define()
    helper.yard.write("hooks.py", "def before_tool(call:")

    done = await helper.yard.cli("worker")

    assert (done.code, "hooks.py" in done.err, "Traceback" in done.err) == (2, True, False)


def install(yard, source):
    yard.write("site/house_rules.py", source)
    yard.write("site/house_rules-1.dist-info/METADATA", "Name: house-rules\nVersion: 1\n")
    yard.write(
        "site/house_rules-1.dist-info/entry_points.txt", "[botyard.hooks]\nr = house_rules\n"
    )
    yard.env["PYTHONPATH"] = str(yard.root / "site")


async def test_a_hook_from_an_entry_point_runs_before_the_projects_own(helper):
    install(helper.yard, "def after_tool(call, text):\n    return text + ' package'")
    helper.yard.write("hooks.py", "def after_tool(call, text):\n    return text + ' project'")
    helper.define()
    helper.model.script(call("crm__echo", text="seen by"), say("ok"))

    assert (await helper.yard.cli("ask", "helper", "go")).code == 0
    assert helper.results == ["seen by package project"]


async def test_any_module_of_hooks_that_defines_none_stops_the_start(helper):
    install(helper.yard, "def before_tools(call): ...")
    helper.yard.write("hooks.py", "def before_tool(call): ...")
    helper.define()

    done = await helper.yard.cli("ask", "helper", "go")

    assert (done.code, "house_rules: no hook" in done.err) == (2, True)
