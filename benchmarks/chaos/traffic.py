"""Who writes where, and what they ask for."""

from functools import partial

from tests.support.discord_world import DESK, GENERAL

KINDS = {"chat": 4, "read": 3, "write": 2, "gated": 1}


class Traffic:
    def __init__(self, people, chance):
        self._people, self._chance, self._threads = people, chance, {}
        self._speakers = [
            *(partial(people.on_telegram, user=user) for user in range(1000, 1060)),
            *(partial(people.on_telegram, user=u, chat=-(u // 2)) for u in range(2000, 2020)),
            *(partial(people.on_discord, user=user) for user in range(3000, 3030)),
            *(partial(people.on_discord, user=user, channel=GENERAL) for user in (4000, 4001)),
            *(partial(self._at_the_desk, user=user) for user in range(5000, 5030)),
        ]
        self._last = self._speakers[0]

    def greet(self):
        """Discord offers no way to find a first direct message that came while the bot was away."""
        for speaker in self._speakers:
            speaker("chat")

    def speak(self):
        """One time in four it is the last speaker again, whose run is then still at work."""
        if self._chance.random() > 0.25:
            self._last = self._chance.choice(self._speakers)
        self._last(self._chance.choices([*KINDS], [*KINDS.values()])[0])

    def _at_the_desk(self, kind, user):
        """While their thread is not open yet, they turn to Telegram."""
        if self._chance.random() < 0.1 or user not in self._threads:
            self._threads[user] = self._people.on_discord(kind, user, DESK)
        elif self._threads[user] in self._people.discord.world.channels:
            self._people.on_discord(kind, user, self._threads[user])
        else:
            self._people.on_telegram(kind, user)
