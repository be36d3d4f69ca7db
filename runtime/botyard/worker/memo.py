"""The states of recent sessions, so that a turn need not read its journal again."""

from collections import OrderedDict

from botyard.agent.state import State
from botyard.store.queue import Lease

_MOST_BYTES = 16_000_000
_BYTES_OF_A_STATE = 4000


class Memo:
    def __init__(self) -> None:
        self._states: OrderedDict[str, tuple[str, State, int]] = OrderedDict()
        self._bytes = 0

    def take(self, lease: Lease) -> State | None:
        epoch, state, size = self._states.pop(lease.session.id, ("", None, 0))
        self._bytes -= size
        return state if state and epoch == lease.epoch and state.length <= lease.length else None

    def keep(self, lease: Lease, state: State) -> None:
        self.take(lease)
        size = _BYTES_OF_A_STATE + state.measured[0] + 1000 * len(state.entries)
        self._states[lease.session.id] = lease.epoch, state, size
        self._bytes += size
        while self._bytes > _MOST_BYTES:
            self._bytes -= self._states.popitem(last=False)[1][2]
