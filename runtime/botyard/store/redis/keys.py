"""Every Redis key and topic, with its type and meaning. The names are stored, so none may change.

Lua gets the same names from `lua_prelude`: `DUE` as `DUE`, and `session(id)` as `session_key(id)`.
In a name, `{route}` is `bot:channel` and `{chat}` is `Chat.key`. A *place* is `session:number`.
"""

import re
from collections.abc import Callable
from typing import Generic, NewType, TypeVar

String = NewType("String", str)
Hash = NewType("Hash", str)
List = NewType("List", str)
Set = NewType("Set", str)
ZSet = NewType("ZSet", str)
Stream = NewType("Stream", str)
Topic = NewType("Topic", str)
K = TypeVar("K", bound=str)


class Family(Generic[K]):
    """Keys of one type that share a pattern. A call fills in the pattern's parts, in order."""

    def __init__(self, kind: Callable[[str], K], pattern: str) -> None:
        self.pattern = pattern
        self._template = re.sub(r"{\w+}", "%s", pattern)

    def __call__(self, *parts: object) -> K:
        return self._template % parts  # type: ignore[return-value]


PREFIX = "by:"  # Begins each of Botyard's own keys.
FORMAT = String("by:format")  # The number of the stored format.
DRAFT = Stream("by:draft")  # A journal while one script rewrites it.
once = Family(String, "by:once:{name}")  # Marks a write that must not be repeated.
chore = Family(String, "by:turn:{name}")  # The token of a chore's worker, or its progress.
blob = Family(String, "by:blob:{id}")  # An attachment or an oversized result.
restoring = Family(Hash, "by:restoring:{id}")  # A restore's keys, to their times to live.
UNFINISHED = String("by:restoring:unfinished")  # A restore has yet to put SQL and files in place.
UPGRADING = String("by:upgrading")  # The history of format 1 is not all in SQL yet.

# Sessions
SESSIONS = ZSet("by:sessions")  # Sessions, by the time of their last write.
DUE = ZSet("by:due")  # Queued and leased sessions, by when the sweep next looks at them.
ALARMS = ZSet("by:alarms")  # Waiting sessions, by when they are woken.
LANES = Hash("by:lanes")  # Each lane with queued RQ jobs, to how long it has yet to wait.
lane = Family(List, "by:lane:{name}")  # The RQ jobs of `bot:chats` or `bot:jobs`, oldest first.
SWEEP = Hash("by:sweep")  # When the sweep last ran, and until when it holds back.
session = Family(Hash, "by:session:{id}")  # A session's chat, latest run and lease.
journal = Family(Stream, "by:journal:{session}")  # Facts, by number.
inbox = Family(Hash, "by:inbox:{session}")  # A rising number to an `Input`.
seen = Family(String, "by:seen:{input}")  # The session that a recent input went to.
chat = Family(Hash, "by:chat:{chat}")  # A chat's session, room, holder and new address.
room = Family(ZSet, "by:room:{room}")  # A room's sessions, by creation.
sessions_of = Family(ZSet, "by:spoke:{bot}:{person}")  # The sessions that they wrote to, by time.
people_in = Family(Set, "by:speakers:{session}")  # People whose messages were removed from it.
rate = Family(String, "by:rate:{bot}:{person}")  # How many messages they sent this minute.
tally = Family(Set, "by:tally:{name}")  # The items that were counted in a period.
answer = Family(String, "by:answer:{message}")  # The run that a desk's sent message answers.

# The archive in SQL
DATABASE = String("by:database")  # The id of the database that history is copied to.
ARCHIVED = String("by:archived")  # Exists once anything is only in that database.
UNCOPIED = Set("by:uncopied")  # The sessions that SQL is behind on.
UNCOPIED_SPEND = Hash("by:uncopied-spend")  # `{day_spend}|{person}` to the total that SQL lacks.
UNCOPIED_SLOTS = Set("by:uncopied-slots")  # A bot's name and a `Slot`, for each that SQL lacks.
DELETED = Set("by:deleted")  # The sessions that were erased, and that SQL still has.
COPIED = ZSet("by:copied")  # The sessions that SQL has had whole, by when they were last needed.
WAKING = Hash("by:waking")  # An archived session to the request for it. Also the topic for one.

# The file store
FILES = String("by:files")  # The mark and the name of the file store in use.
UNNAMED = Hash("by:files:unnamed")  # Each file that no record names yet, to its `Unnamed`.
TRASH = Set("by:files:trash")  # The blobs whose bytes are yet to be removed.
UNTIDY = ZSet("by:files:untidy")  # `token scope` for workspaces with bytes to remove, by when.

# Indexes of the journals
RUNS = Hash("by:runs")  # The id of a run, or of a message that joined one, to its place.
CALLS = ZSet("by:calls")  # Call ids, by time.
CALL_PLACES = Hash("by:call-places")  # A call's id to the place of its `CallEnded`.
LARGEST = ZSet("by:largest")  # The hundred calls with the largest results, by size.
TOTALS = Hash("by:totals")  # `bot|state|reason` to the number of runs that ended so.
APPROVALS = ZSet("by:approvals")  # The ids of open requests and questions, by expiry.
approval = Family(Hash, "by:approval:{id}")  # A request or question, its session and its fate.

# Spend
run_spend = Family(Hash, "by:purse:{run}")  # What a run and its delegations spent and reserved.
day_spend = Family(Hash, "by:spend:{bot}:{day}")  # The same for a bot's day, and for each person.

# Delivery
UNDELIVERED = Hash("by:undelivered")  # An id to its `Undelivered`.
RETRYING = Set("by:retrying")  # The chats whose first outbox entry has failed to be sent.
REPLY_DRAFTS = Hash("by:reply-drafts")  # An id to the `Draft` that waits for staff.
route = Family(Hash, "by:route:{route}")  # A route's lease: its holder, seat and end.
ready = Family(Set, "by:ready:{route}")  # The ids of the chats whose outbox may have entries.
outbox = Family(List, "by:outbox:{chat}")  # Each `Outgoing` that waits, oldest first.
progress = Family(Hash, "by:progress:{chat}")  # An entry's parts sent, and its failure.
preview = Family(Hash, "by:preview:{chat}")  # The message that shows an unfinished answer.
channel_notes = Family(Hash, "by:notes:{route}")  # What a channel remembers across restarts.
passing_note = Family(String, "by:note:{route}:{key}")  # One of those that lasts only for a time.
person_note = Family(String, "by:note-about:{bot}:{person}:{key}")  # A channel's note, for a time.
person_notes = Family(ZSet, "by:notes-about:{bot}:{person}")  # The keys of those notes, by expiry.
bookmarks = Family(Hash, "by:bookmarks:{bot}:{channel}")  # A place to how far it has been read.
unanswered = Family(Hash, "by:unanswered:{bot}:{channel}")  # A command under way to its notice.

# Access
API_KEYS = Hash("by:keys")  # A secret's digest to its `Key`.
API_KEY_NAMES = Hash("by:key-names")  # An API key's name to its digest.
CONSOLE_LINKS = ZSet("by:console:links")  # The digests of login codes, by expiry.
CONSOLE_LOGINS = ZSet("by:console:logins")  # The digests of logins, by expiry.
CONSOLE_URL = String("by:console:url")  # Where the latest gateway serves the console.
members = Family(Hash, "by:members:{bot}")  # A person to their stored role.
groups = Family(Hash, "by:groups:{bot}")  # A person to a JSON list of their platform groups.
pairings = Family(ZSet, "by:pairings:{bot}")  # People with an open pairing request, by expiry.
pairing = Family(String, "by:pairing:{bot}:{person}")  # A person's open `Pairing`.
oauth = Family(String, "by:oauth:{bot}:{server}")  # A login at an MCP server. Also its topic.
oauth_lock = Family(String, "by:oauth:{bot}:{server}:renewing")  # Who is renewing that login.

# Linked accounts
LINKS = Hash("by:links")  # An account to a JSON list of all of its person's accounts.
parted = Family(Hash, "by:parted:{day}")  # The same as it was before that day's unlinkings.
link_code = Family(String, "by:link-code:{digest}")  # The `Offer` that a code stands for.
latest_link_code = Family(String, "by:link-code-of:{person}")  # The digest of their valid code.

# Memory, erasure and retention
ERASURES = Hash("by:erasures")  # An id to its `ErasureRequest`. Also the topic for a new one.
AGING_MARK = String("by:aging:mark")  # The time up to which sessions are listed in `aging`.
aging = Family(ZSet, "by:aging:{part}:{bot}")  # Sessions, by their oldest content or audit line.
memory = Family(Hash, "by:memory:{kind}:{scope}")  # A name to its `Item`, or to a file's bytes.
scopes = Family(Set, "by:scopes:{bot}:{person}")  # The scopes in which they had something stored.

# Knowledge entries
entries = Family(Hash, "by:entries:{bot}")  # An id to its approved `Entry`.
draft_entries = Family(Hash, "by:draft-entries:{bot}")  # The same for those that await review.
entries_of = Family(Set, "by:entries-of:{bot}:{person}")  # The ids of all that had their words.

# Schedules
jobs = Family(Hash, "by:cron:{bot}:jobs")  # The name of a job or reminder to its `JobState`.
jobs_due = Family(ZSet, "by:cron:{bot}:due")  # Those names, by their next slot.
job_notes = Family(Hash, "by:cron:{bot}:notes")  # A job's name to its `Note`.
job_history = Family(ZSet, "by:cron:{bot}:history:{job}")  # Each ended `Slot`, by time.
job_histories = Family(Set, "by:cron:{bot}:histories")  # The keys of those histories.
job_targets = Family(Set, "by:cron:{bot}:targets:{job}")  # Each `Chat` that it has reported to.
zones = Family(Hash, "by:cron:{bot}:zones")  # A person to their time zone.
reminders = Family(Set, "by:cron:{bot}:of:{person}")  # The names of their reminders.
new_reminders = Family(ZSet, "by:cron:{bot}:reserved:{person}")  # Those being added, by expiry.
ration = Family(String, "by:cron:{bot}:ration:{topic}")  # How many alerts came in a period.

# Background work
background = Family(Hash, "by:background:{bot}:{person}")  # An id to its `Background`.
DEADLINES = ZSet("by:deadlines")  # `id bot person` for all that is under way, by its deadline.

# Status
ROSTER = ZSet("by:roster")  # Each `Enlisted` worker that has not left, by its last heartbeat.
health = Family(Hash, "by:health:{bot}")  # A part of the bot to its `Health`.
failures = Family(Hash, "by:failures:{bot}")  # Its `Streak` of runs that gave no answer.
provider = Family(Hash, "by:provider:{id}")  # A model provider's outage, stated wait and pace.
tools = Family(String, "by:tools:{bot}")  # The bot's catalog of tools, as JSON.

# Topics
POKE_TOPIC = Topic("by:poke")  # Carries the id of a leased session that has new input.
REVOKED_TOPIC = Topic("by:revoked")  # An API key or login has ended; open streams check theirs.
outbox_topic = Family(Topic, "by:mail:{route}")  # Carries the id of a chat with a new entry.
live_topic = Family(Topic, "by:live:{bot}:{channel}")  # Carries each `Live`.
vacancy_topic = Family(Topic, "by:vacant:{route}")  # The route's lease was released.
wake_topic = Family(Topic, "by:cron:{bot}:wake")  # A job may be due sooner than was thought.

# RQ's own keys, which only rq.py and lua/rq.lua use
RQ_QUEUES = Set("rq:queues")  # The keys of all queues.
RQ_QUEUE = List("rq:queue:botyard")  # The ids of queued RQ jobs.
RQ_STARTED = ZSet("rq:wip:botyard")  # `job:fence` for each RQ job that a worker holds.
RQ_SUSPENDED = String("rq:suspended")  # Exists after `rq suspend`.
RQ_ALL_WORKERS = Set("rq:workers")  # The keys of the workers of all queues.
RQ_WORKERS = Set("rq:workers:botyard")  # The keys of the workers of this queue.
rq_job = Family(Hash, "rq:job:{id}")  # An RQ job's function, arguments and status.
rq_worker = Family(Hash, "rq:worker:{name}")  # A worker's heartbeat and counts.
rq_command_topic = Family(Topic, "rq:pubsub:{worker}")  # Carries `shutdown` and `stop-job`.


def lua_prelude(source: str) -> str:
    """Returns Lua definitions of the keys that `source` uses."""
    words, lines = set(re.findall(r"\w+", source)), []
    for name, key in globals().items():
        function = name if name.endswith("_topic") else f"{name}_key"
        if isinstance(key, Family) and function in words:
            parts = ", ".join(re.findall(r"{(\w+)}", key.pattern))
            joined = re.sub(r"{(\w+)}", r"' .. \1 .. '", f"'{key.pattern}'").removesuffix(" .. ''")
            lines.append(f"local function {function}({parts}) return {joined} end")
        elif isinstance(key, str) and name.isupper() and name in words:
            lines.append(f"local {name} = '{key}'")
    return "\n".join(lines)
