"""The loop's choice of move, from facts and an inbox alone. No store is involved."""

import copy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botyard.agent.inputs import fixed_step, steering
from botyard.agent.loop import next_move
from botyard.agent.moves import (
    AddCall,
    AddInput,
    AskModel,
    CancelRun,
    DropInput,
    EndRun,
    Propose,
    Resume,
    RunCalls,
    StartRun,
    Steer,
    Wait,
)
from botyard.agent.origin import FromChat, FromDelegation, FromProposal, FromSchedule, origin_of
from botyard.agent.state import State, result_id
from botyard.facts import (
    Applied,
    Approval,
    ApprovalAsked,
    Call,
    CallEnded,
    Replied,
    RunEnded,
    RunMoved,
    RunStarted,
    UserMessageAdded,
)
from botyard.messages import (
    Alarm,
    BotMessageAdded,
    Cancel,
    Decision,
    Delegation,
    FixedCall,
    JobPlan,
    Message,
    Person,
    Receipt,
    derive_id,
)
from botyard.scheduler.plan import plan_job
from botyard.store.redis.journal import RunRecord

ANN, BOB = Person("telegram:ann"), Person("telegram:bob")
LOOK, SEND = FixedCall("look", {}), FixedCall("send", {})


def started(run="r", person=ANN, **more):
    return RunStarted(run=run, person=person, role="member", version="", **{"at": 0, **more})


def asks_for(call="c", run="r"):
    return Replied(run=run, model="m", calls=(Call(call, "tool", "{}"),))


def result(call="c", status="done", run="r", text="", **more):
    fields = {"tool": "tool", "args": {}, "user": ANN.id, "policy_version": ""}
    return CallEnded(run=run, call=call, status=status, text=text, **fields, **more)


def request(call="c", run="r"):
    approval = Approval(call, "bot", "s", run, ANN, "tool", {}, "", 0, delegation=Delegation(run))
    return ApprovalAsked(run=run, approval=approval)


def waits(reason, run="r"):
    return RunMoved(run=run, state="waiting", waits_for=reason)


def says(name, person=ANN, **more):
    return Message(name, person, name, **{"received": 1, **more})


def fixed(step, call, **more):
    return [fixed_step("r", step, call), result(derive_id("r", step, 0), **more)]


def fold(facts):
    state = State()
    for fact in facts:
        state.apply(state.length + 1, fact)
    return state


def move(facts, *inbox):
    return next_move(fold(facts), dict(enumerate(inbox, 1)), plan_job)


ASKING = [started(), asks_for(), request(), waits("approval")]
DELAYED = [started(), waits("model")]
ANSWER = Replied(run="r", model="m", text="Asked.", final=True)
DELEGATING = [started(), asks_for(), result(delegated=True), ANSWER, waits("delegation")]
ITS_RESULT = says(result_id("c"), mode="inject", receipt=Receipt("c", ""))
PROPOSED = [*ASKING[:3], result(status="proposed"), RunEnded(run="r", state="done")]
HI, YES, STOP = says("hi"), Decision("c", "approved"), Cancel("stop", ANN)
BOBS, BOB_STOPS = says("bob's", BOB), Cancel("stop", BOB)
ASIDE = says("aside", mode="inject")
GATED = JobPlan((SEND,), "none", gate=LOOK, gate_seen=derive_id("same"))

CASES = {
    "an idle session rests": ([], [], None),
    "a message begins a run": ([], [HI], StartRun(1, HI)),
    "earlier context comes first": ([], [ASIDE, HI], AddInput(1)),
    "later context comes second": ([], [HI, ASIDE], StartRun(1, HI)),
    "a new run asks the model": ([started()], [], AskModel()),
    "open calls are run": ([started(), asks_for()], [], RunCalls()),
    "results go to the model": ([started(), asks_for(), result()], [], AskModel()),
    "the run's person steers it": ([started()], [HI], Steer()),
    "a steer waits for open calls": ([started(), asks_for()], [HI], RunCalls()),
    "a backlog does not steer": ([started(at=2)], [HI], AskModel()),
    "someone else does not steer": ([started()], [BOBS], AskModel()),
    "context passes a follow-up": ([started()], [BOBS, ASIDE], AddInput(2)),
    "a cancel goes before all else": ([started(), asks_for()], [ASIDE, STOP], CancelRun(STOP)),
    "a cancel ends what is queued": ([], [HI, STOP], StartRun(1, HI, read_files=False)),
    "a cancel spares what follows": ([], [STOP, HI], DropInput(1)),
    "a cancel spares another's run": ([started()], [BOB_STOPS], DropInput(1)),
    "a cancel waits for its turn": ([started()], [BOBS, BOB_STOPS], AskModel()),
    "a cancel of one run spares the rest": ([started()], [replace(STOP, run="x")], DropInput(1)),
    "an approval is waited for": (ASKING, [], None),
    "a cancelled message ends no wait": (ASKING, [BOBS, BOB_STOPS], None),
    "an outage is waited out": (DELAYED, [BOBS], None),
    "a steer joins a delayed run": (DELAYED, [HI], Steer()),
    "an alarm has the model tried again": (DELAYED, [Alarm()], AskModel()),
    "an alarm has the calls tried again": ([*ASKING[:2], waits("server")], [Alarm()], RunCalls()),
    "a delayed run can be cancelled": (DELAYED, [Alarm(), STOP], CancelRun(STOP)),
    "an alarm that nobody awaits is dropped": (ASKING, [Alarm()], DropInput(1)),
    "a decision is recorded": (ASKING, [YES], AddInput(1)),
    "a message ends the wait for an approval": (ASKING, [BOBS], Propose()),
    "a waiting run can be cancelled": (ASKING, [STOP], CancelRun(STOP)),
    "a withdrawn request is not waited for": ([*ASKING, result(status="cancelled")], [], Resume()),
    "delegated work is waited for": (DELEGATING, [], None),
    "a follow-up waits with it": (DELEGATING, [BOBS], None),
    "a steer ends that wait": (DELEGATING, [HI], Resume()),
    "its result is recorded": (DELEGATING, [BOBS, ITS_RESULT], AddInput(2)),
    "and then the run goes on": (
        [*DELEGATING, UserMessageAdded(message=ITS_RESULT, role="member")],
        [],
        Resume(),
    ),
    "a decision on a proposal begins a run": (PROPOSED, [YES], StartRun(1, YES)),
    "a decision on nothing begins none": ([], [YES], AddInput(1)),
    "an approved write needs no model": (
        [started(approved=YES), *fixed(0, SEND, write=True)],
        [HI],
        EndRun("done", "proposal"),
    ),
    "an approved read does": ([started(approved=YES), *fixed(0, LOOK)], [], AskModel()),
    "a job calls its gate first": ([started(plan=GATED)], [], AddCall(LOOK)),
    "an unchanged gate ends it": (
        [started(plan=GATED), *fixed(0, LOOK, text="same")],
        [],
        EndRun("done", "unchanged"),
    ),
    "a changed gate does not": ([started(plan=GATED), *fixed(0, LOOK)], [], AddCall(SEND)),
    "fixed calls give the answer": (
        [started(plan=GATED), *fixed(0, LOOK, text="new"), *fixed(1, SEND, text="sent")],
        [],
        EndRun("done", answer="sent"),
    ),
    "a failed call stops the rest": (
        [started(plan=GATED), *fixed(0, LOOK, status="failed", text="no")],
        [],
        EndRun("failed", "call", "tool: no"),
    ),
    "a fixed call that delegates is waited for": (
        [started(plan=JobPlan((SEND,), "none")), *fixed(0, SEND, delegated=True)],
        [],
        Wait("delegation"),
    ),
    "a job of one step gets no tools": (
        [started(plan=JobPlan(model="once", output_schema={"type": "array"}))],
        [],
        AskModel(with_tools=False, output_schema={"type": "array"}),
    ),
}


@pytest.mark.parametrize(("facts", "inbox", "expected"), CASES.values(), ids=CASES)
def test_the_next_move(facts, inbox, expected):
    assert move(facts, *inbox) == expected


@pytest.mark.parametrize(("facts", "reason"), [(ASKING, "approval"), (DELEGATING, "delegation")])
def test_a_wait_that_format_1_gave_no_reason_for_has_one(facts, reason):
    stored = (*facts[:-1], waits(None))
    assert fold(stored).run.waits_for == RunRecord("r", "s", stored).waits_for == reason


BY_A_JOB = Delegation("root", ("boss",), ("s",), scheduled=True)


@pytest.mark.parametrize(
    ("start", "kind", "in_chat", "attended", "scheduled", "pays"),
    [
        (started(), FromChat, True, True, False, "r"),
        (started(attended=False), FromChat, True, False, False, "r"),
        (started(plan=JobPlan()), FromSchedule, False, False, True, "r"),
        (started(delegation=BY_A_JOB), FromDelegation, False, False, True, "root"),
        (started(approved=YES, delegation=Delegation("q")), FromProposal, True, True, False, "q"),
        (started(approved=YES, delegation=BY_A_JOB), FromProposal, False, False, True, "root"),
    ],
)
def test_an_origin_says_where_output_goes_and_who_pays(
    start, kind, in_chat, attended, scheduled, pays
):
    origin = origin_of(start)
    assert type(origin) is kind and origin.delegation.budget == pays
    assert (origin.in_chat, origin.attended, origin.scheduled) == (in_chat, attended, scheduled)


class Simulation:
    """Makes each move with the fewest facts that stand for it. `draw` plays the outside world."""

    def __init__(self, draw):
        self.draw, self.state, self.inbox = draw, State(), {}
        self.arrived, self.taken = [], []

    def arrive(self, item):
        self.arrived.append(item)
        self.inbox[len(self.arrived)] = item

    def something_arrives(self):
        name, run = f"m{len(self.arrived)}", self.state.run
        person = self.draw(st.sampled_from([ANN, BOB]))
        message = says(name, person, received=self.state.length + 0.5)
        requests = [*self.state.context.proposals, *filter(None, [run and run.awaited])]
        choices = [
            message,
            *(replace(message, mode=mode) for mode in ("steer", "followup", "inject")),
            replace(message, plan=GATED),
            Cancel(name, person, admin=self.draw(st.booleans())),
            BotMessageAdded(name, "report"),
            *(Decision(one.id, "approved") for one in requests),
            *(replace(ITS_RESULT, id=one) for one in (run.delegated if run else ())),
        ]
        self.arrive(self.draw(st.sampled_from(choices)))

    def record(self, *facts, taken=()):
        for fact in facts:
            self.state.apply(self.state.length + 1, fact)
        self.taken += [(number, self.inbox.pop(number)) for number in taken]

    def make(self, move):
        run, at = self.state.run, self.state.length
        name = run.id if run else ""
        match move:
            case StartRun(number, Message() as message):
                self.record(started(message.id, message.person, plan=message.plan, at=at))
                self.add(number)
            case StartRun(number, decision):
                step = fixed_step(f"p{at}", 0, SEND)
                self.record(started(f"p{at}", approved=decision), step, taken=[number])
            case AddInput(number):
                self.add(number)
            case DropInput(number):
                assert not isinstance(self.inbox[number], Message), "no message is ever dropped"
                self.record(taken=[number])
            case Steer():
                for number in steering(run, self.inbox):
                    self.add(number)
            case AskModel() if len(run.replies) < 3 and self.draw(st.booleans()):
                self.record(asks_for(f"c{at}", name))
            case AskModel():
                last = waits("delegation", name) if run.delegated else None
                self.record(replace(ANSWER, run=name), last or RunEnded(run=name, state="done"))
            case AddCall(call):
                self.record(fixed_step(name, len(run.steps), call))
            case RunCalls():
                self.run_call(run, run.open_calls[0].id)
            case Wait(reason):
                self.record(waits(reason, name))
            case Resume():
                self.record(RunMoved(run=name, state="running"))
            case Propose():
                proposed = result(run.awaited.id, "proposed", name)
                self.record(RunMoved(run=name, state="running"), proposed)
            case EndRun(state, reason):
                self.record(RunEnded(run=name, state=state, reason=reason))
            case CancelRun():
                closed = [result(call.id, "cancelled", name) for call in run.open_calls]
                self.record(*closed, RunEnded(run=name, state="cancelled"))

    def add(self, number):
        item, run = self.inbox[number], self.state.run
        if isinstance(item, Message):
            self.record(UserMessageAdded(message=item, role="member"), taken=[number])
        else:
            resumes = run and run.awaited and run.awaited.id == item.id
            moved = [RunMoved(run=run.id, state="running")] if resumes else []
            self.record(Applied(input=item), *moved, taken=[number])

    def run_call(self, run, call):
        history = run.histories.get(call)
        if history:
            settled = history.approval.id if history.approval.id != call else ""
            self.record(result(call, run=run.id, proposal=settled))
        elif run.origin.attended and self.draw(st.booleans()):
            self.record(request(call, run.id), waits("approval", run.id))
        else:
            self.record(result(call, run=run.id, delegated=self.draw(st.booleans())))

    def step(self):
        before = copy.deepcopy((vars(self.state), self.inbox))
        chosen = next_move(self.state, self.inbox, plan_job)
        assert (vars(self.state), self.inbox) == before, "choosing a move changes nothing"
        run = self.state.run
        cancels = [one for one in self.inbox.values() if isinstance(one, Cancel)]
        ends_it = run and any(one.admin or one.by == run.start.person for one in cancels)
        assert isinstance(chosen, CancelRun) == bool(ends_it)
        if chosen is None:
            assert (run.awaited or run.delegated) and run.waits_for if run else not self.inbox
        else:
            self.make(chosen)
        return chosen


@settings(max_examples=150)
@given(st.data())
def test_whatever_arrives_every_input_is_taken_once_and_in_its_senders_order(data):
    """`State` refuses illegal facts, so this also shows that every chosen move can be made."""
    session = Simulation(data.draw)
    for _ in range(data.draw(st.integers(1, 12))):
        session.something_arrives()
        for _ in range(data.draw(st.integers(0, 5))):
            session.step()
    for _ in range(1000):
        if session.step() is None:
            if (run := session.state.run) is None:
                break
            awaited = run.awaited and Decision(run.awaited.id, "denied")
            session.arrive(awaited or replace(ITS_RESULT, id=next(iter(run.delegated))))
    else:
        pytest.fail("the session never came to rest")

    assert sorted(number for number, _ in session.taken) == [*range(1, len(session.arrived) + 1)]
    plain = [(n, m) for n, m in session.taken if isinstance(m, Message) and m.mode == "auto"]
    for person in (ANN, BOB):
        numbers = [number for number, message in plain if message.person == person]
        assert numbers == sorted(numbers)
