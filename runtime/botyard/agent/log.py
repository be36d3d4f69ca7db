"""A leased session: its state in memory, kept in step with its journal."""

from collections.abc import Iterable, Sequence

from botyard.agent.state import State
from botyard.events import CallEnded, Fact, RunEnded
from botyard.store.connection import Op
from botyard.store.queue import Lease, LeaseLost
from botyard.store.store import Store


class Log:
    def __init__(self, store: Store, lease: Lease, state: State | None = None) -> None:
        self.store, self.lease, self.session = store, lease, lease.session
        self.state = state or State()
        self.progressed = False
        """A call or a run has ended under this lease."""

    async def catch_up(self) -> None:
        """Reads the facts that the state lacks, but none from before the last summary's run."""
        if self.state.length < self.lease.replay_from:
            self.state = State()
        if self.state.length < self.lease.length:
            start = max(self.state.length + 1, self.lease.replay_from)
            async for number, fact in self.store.journal.read(self.session.id, start):
                if number > self.lease.length:  # another worker has written since
                    raise LeaseLost
                self.state.apply(number, fact)
            self.state.length = self.lease.length

    async def record(
        self, facts: Sequence[Fact], ops: Iterable[Op] = (), taken: Iterable[int] = ()
    ) -> None:
        """One atomic write. The state changes first, so that an illegal fact is never written.

        The write is on its way before this first yields, so cancelling cannot part the two.
        After any error the state is void.
        """
        for number, fact in enumerate(facts, self.lease.length + 1):
            self.state.apply(number, fact)
            self.progressed |= isinstance(fact, CallEnded | RunEnded)
        await self.lease.commit(facts, ops, taken)
