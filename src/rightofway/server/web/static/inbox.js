// Keeps a page up to date, and sends answers without leaving it. Every form works without this.
//
// News never moves a button: a new card goes at the end, and one that has changed is locked where
// it is. Only the reader's own act reshapes the list, and then every button rests for a moment.

const POLL_MS = 2000;
const REST_MS = 700;
const TOAST_MS = 6000;

const main = document.querySelector("main");
const list = document.getElementById("cards");
const toast = document.getElementById("toast");
// Grows as an answer is sent and as it returns, so that a poll from before then is ignored.
let turn = 0;
let sending = false;
let toastTimer;

function say(text, lasting = false) {
  clearTimeout(toastTimer);
  if (toast.textContent !== text) toast.textContent = text;
  toast.toggleAttribute("data-lasting", lasting);
  if (!lasting) toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_MS);
}

// Returns the function that wakes them. Unlike `disabled`, this leaves the keyboard's focus alone.
function rest(within) {
  const mark = (step) => (button) => {
    button.rests = (button.rests ?? 0) + step;
    button.ariaDisabled = button.rests ? "true" : null;
  };
  const buttons = [...within.querySelectorAll("button")];
  buttons.forEach(mark(1));
  return () => setTimeout(() => buttons.forEach(mark(-1)), REST_MS);
}

function make(tag, settings) {
  return Object.assign(document.createElement(tag), settings);
}

function keepTyping(card, fresh) {
  for (const was of card.querySelectorAll("textarea, input:not([type=hidden])")) {
    if (!was.value) continue;
    const now = fresh.querySelector(`[name=${was.name}]`);
    if (now) now.value = was.value;
    else fresh.append(make("blockquote", { textContent: `You wrote: ${was.value}` }));
    now?.closest("details")?.setAttribute("open", "");
  }
}

function swap(card, fresh) {
  card.replaceWith(fresh);
  rest(list)();
  fresh.focus();
}

function lock(card, fresh) {
  const outcome = fresh.querySelector(".outcome")?.textContent;
  const text = outcome ?? "This review has changed.";
  card.dataset.version = fresh.dataset.version;
  card.querySelector(".news")?.remove();
  card.classList.add("locked");
  for (const button of card.querySelectorAll("button")) button.disabled = true;

  // It covers the card's heading, where there was nothing to press.
  const news = make("div", { className: "news" });
  const show = make("button", { textContent: "Show" });
  show.onclick = () => {
    if (show.ariaDisabled) return;
    keepTyping(card, fresh);
    swap(card, fresh);
  };
  news.append(make("p", { textContent: text }), show);
  card.querySelector("header").append(news);
  rest(news)();
  say(text);
}

function update(page) {
  main.dataset.stamp = page.querySelector("main").dataset.stamp;
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const isInUse =
      part.contains(document.activeElement) ||
      (!getSelection().isCollapsed && part.contains(getSelection().anchorNode));
    if (fresh && !isInUse && !part.querySelector("[open]") && fresh.innerHTML !== part.innerHTML) {
      part.replaceChildren(...fresh.cloneNode(true).childNodes);
    }
  }
  for (const fresh of page.querySelectorAll("#cards > .card")) {
    const card = document.getElementById(fresh.id);
    if (!card) {
      list.append(fresh);
      rest(fresh)();
      say("A new review is at the end of the list.");
    } else if (![fresh.dataset.version, "ended"].includes(card.dataset.version)) {
      lock(card, fresh);
    }
  }
}

async function load(address, options) {
  const reply = await fetch(address, { ...options, signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const trouble = page.querySelector("[name=token]")
    ? "You are signed out. Reload the page to sign in."
    : page.querySelector(".fault")?.textContent;
  return { reply, page, trouble };
}

async function poll() {
  const address = new URL(location);
  const open = document.querySelectorAll("#cards > .card:not([data-version=ended])");
  address.searchParams.set("stamp", main.dataset.stamp);
  address.searchParams.set("shown", [...open].slice(0, 100).map((card) => card.id));
  const asked = turn;
  try {
    const { reply, page, trouble } = await load(address);
    const isFresh = page.querySelector("main[data-stamp]");
    if (!isFresh && reply.status !== 204) return say(trouble ?? "The server is in trouble.", true);
    if (toast.hasAttribute("data-lasting")) say("");
    if (isFresh && asked === turn) update(page);
  } catch {
    say("The server cannot be reached, so this page may be out of date.", true);
  }
}

async function answer(event) {
  event.preventDefault();
  const { target: form, submitter } = event;
  if (sending || !submitter || submitter.ariaDisabled) return;
  const card = form.closest(".card");
  const body = new URLSearchParams(new FormData(form, submitter));
  const wake = rest(list);
  sending = true;
  turn += 1;
  try {
    const { reply, page, trouble } = await load(form.action, { method: "POST", body });
    const fresh = page.getElementById(card.id);
    if (fresh) swap(card, fresh);
    const outcome = fresh?.querySelector(".outcome")?.textContent;
    const isRecorded = fresh && reply.ok;
    say(trouble ?? outcome ?? (isRecorded ? "Your answer is recorded." : "It was not recorded."));
  } catch {
    say("No reply came, so your answer may not be recorded. It is safe to press again.");
  } finally {
    sending = false;
    turn += 1;
    wake();
  }
}

list?.addEventListener("submit", answer);
for (;;) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  if (!document.hidden && !sending) await poll();
}
