// The web chat. The server renders and escapes every entry; all else is set as text.

const [chat, log, live, queued, trouble, composer] =
  ["chat", "log", "live", "queued", "trouble", "composer"].map((id) => document.getElementById(id));
const box = composer.elements.text;
let stream = null;
let unsent = null; // a message whose fate is unknown keeps its key, so a retry cannot double it

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

function place(entry) {
  const earlier = document.getElementById(entry.id);
  if (earlier?.parentElement === log) return earlier.replaceWith(entry);
  earlier?.remove();
  log.append(entry);
}

// A hidden tab lets go, since a browser has only six connections to one server.
function follow() {
  stream?.close();
  const { session, after } = chat.dataset;
  if (!session || document.hidden) return;
  stream = new EventSource(`${composer.action}/events?${new URLSearchParams({ session, after })}`);
  stream.onopen = () => (trouble.textContent = "");
  stream.onerror = () => {
    trouble.textContent = "Reconnecting. The bot works on; reload if this stays.";
    if (stream.readyState === EventSource.CLOSED) setTimeout(follow, 3000);
  };
  stream.onmessage = (event) => {
    const update = JSON.parse(event.data);
    chat.dataset.after = event.lastEventId || chat.dataset.after;
    if ("html" in update) place(parse(update.html));
    if ("state" in update) chat.dataset.state = update.state;
    if ("live" in update) live.textContent = update.live;
  };
}

async function post(text) {
  if (unsent?.text !== text) unsent = { text, key: crypto.getRandomValues(new Uint32Array(4)).join() };
  const body = new URLSearchParams({ ...unsent, token: composer.elements.token.value });
  const response = await fetch(composer.action, { method: "POST", body });
  if (!response.ok) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    throw new Error((page.getElementById("problem") ?? page.body).textContent);
  }
  unsent = null;
  return response.json();
}

function show(taken) {
  if (taken.session !== chat.dataset.session) {
    if (chat.dataset.session) return location.reload();
    chat.dataset.session = taken.session;
    follow();
  }
  if (taken.answer) {
    const answer = parse('<div class="entry"><pre></pre></div>');
    answer.firstChild.textContent = taken.answer;
    log.append(answer);
  }
  const entry = taken.queued && parse(taken.queued);
  if (entry && !document.getElementById(entry.id)) queued.append(entry);
  chat.scrollTop = 0;
}

async function send(text) {
  try {
    show(await post(text));
    trouble.textContent = "";
    return true;
  } catch (error) {
    trouble.textContent = `Not sent: ${error.message}`;
    return false;
  }
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = box.value;
  box.value = "";
  if (text.trim() && !(await send(text))) box.value = [text, box.value].join("\n").trim();
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
for (const button of document.querySelectorAll("[data-command]")) {
  button.addEventListener("click", () => send(button.dataset.command));
}
document.addEventListener("visibilitychange", follow);
follow();
