"""The emulator's gateway: sessions that can be resumed, and nothing replayed to a new one."""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType, web

from tests.support.discord_world import BOT, SERVER, user_of

HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, ACK = 1, 2, 6, 9, 10, 11
MESSAGE_CONTENT = 1 << 15


class Session:
    def __init__(self):
        self.frames = []
        self.socket = None
        self.grew = asyncio.Event()

    def add(self, kind, data):
        self.frames.append(json.dumps({"op": 0, "t": kind, "s": len(self.frames) + 1, "d": data}))
        self.grew.set()

    async def pump(self, socket, sent):
        with contextlib.suppress(ConnectionError):
            while True:
                self.grew.clear()
                while sent < len(self.frames):
                    await socket.send_str(self.frames[sent])
                    sent += 1
                await self.grew.wait()


class Sockets:
    def __init__(self, emulator):
        self._emulator = emulator
        self._open = set()
        self.sessions = {}
        self.identifies = self.resumes = 0
        self.heartbeat_ms = 41250
        self.acknowledges = True
        self.accepts = True

    @property
    def connected(self):
        return any(session.socket is not None for session in self.sessions.values())

    def emit(self, kind, data):
        for session in self.sessions.values():
            session.add(kind, data)

    async def drop(self, code=4000, *, resumable=True):
        """Closes every socket. Without `resumable`, the events until the next IDENTIFY are lost."""
        if not resumable:
            self.sessions.clear()
        await asyncio.gather(*(socket.close(code=code) for socket in list(self._open)))

    async def serve(self, request):
        if not self.accepts:
            return web.Response(status=503)
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        self._open.add(socket)
        session = pump = None
        try:
            await socket.send_json({"op": HELLO, "d": {"heartbeat_interval": self.heartbeat_ms}})
            async for frame in socket:
                if frame.type is not WSMsgType.TEXT:
                    break
                op, data = (packet := frame.json())["op"], packet["d"]
                if op == HEARTBEAT and self.acknowledges:
                    await socket.send_json({"op": ACK})
                elif op in (IDENTIFY, RESUME) and (session := await self._join(socket, op, data)):
                    session.socket = socket
                    pump = asyncio.create_task(session.pump(socket, data.get("seq") or 0))
                    self._emulator.changed()
        except ConnectionError:
            pass
        finally:
            self._open.discard(socket)
            if pump:
                pump.cancel()
            if session and session.socket is socket:
                session.socket = None
        return socket

    async def _join(self, socket, op, data):
        emulator = self._emulator
        if data["token"] != emulator.token:
            await socket.close(code=4004)
        elif op == RESUME and (session := self.sessions.get(data["session_id"])):
            self.resumes += 1
            session.add("RESUMED", {})
            return session
        elif op == RESUME:
            await socket.send_json({"op": INVALID_SESSION, "d": False})
        elif data["intents"] & MESSAGE_CONTENT and not emulator.content_intent:
            await socket.close(code=4014)
        else:
            return self._identify()
        return None

    def _identify(self):
        self.identifies += 1
        self.sessions = {id: s for id, s in self.sessions.items() if s.socket is not None}
        id = f"session-{self.identifies}"
        self.sessions[id] = session = Session()
        ready = {
            "user": user_of(BOT),
            "session_id": id,
            "resume_gateway_url": self._emulator.gateway_url,
            "guilds": [{"id": str(SERVER), "unavailable": True}],
        }
        session.add("READY", ready)
        session.add("GUILD_CREATE", self._emulator.world.server())
        return session
