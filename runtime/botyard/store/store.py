"""The store's core, behind one handle. A feature's own keys have a module beside this one."""

from botyard.store.approvals import Approvals
from botyard.store.blobs import Blobs
from botyard.store.connection import Connection
from botyard.store.inbox import Inbox
from botyard.store.journal import Journal
from botyard.store.ledger import Ledger
from botyard.store.members import Members
from botyard.store.queue import Queue
from botyard.store.sessions import Sessions
from botyard.store.signals import Signals
from botyard.store.status import Status


class Store:
    def __init__(self, url: str) -> None:
        self.connection = connection = Connection(url)
        self.apply = connection.apply
        self.signals = Signals(connection)
        self.inbox = Inbox(connection)
        self.queue = Queue(connection)
        self.sessions = Sessions(connection)
        self.journal = Journal(connection)
        self.approvals = Approvals(connection)
        self.ledger = Ledger(connection)
        self.members = Members(connection)
        self.blobs = Blobs(connection)
        self.status = Status(connection)

    async def close(self) -> None:
        await self.signals.close()
        await self.connection.close()
