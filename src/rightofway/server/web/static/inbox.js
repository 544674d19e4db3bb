// Keeps a page up to date, and sends answers without leaving it. Every form works without this.
//
// News never moves a button: a new card goes at the end, and one that has changed is locked where
// it is. Only the reader's own act reshapes the list, and then every button rests for a moment.

const POLL_MS = 2000;
const REST_MS = 700;
const TOAST_MS = 6000;
const NO_REPLY = "No reply came, so your answer may not be recorded. It is safe to press again.";

const main = document.querySelector("main");
const list = document.getElementById("cards");
const toast = document.getElementById("toast");
// Grows with each poll, and as an answer is sent and returns, so that an earlier poll is ignored.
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

// Replaces a part's content, and gives the reader back their open folds and their focus.
function refill(part, fresh) {
  const summaries = (within, selector) => [...within.querySelectorAll(`${selector} > summary`)];
  const opened = summaries(part, "[open]").map((summary) => summary.textContent);
  const copy = fresh.cloneNode(true);
  for (const summary of summaries(copy, "details")) {
    summary.parentNode.open = opened.includes(summary.textContent);
  }
  if (copy.innerHTML === part.innerHTML) return;
  const focused = document.activeElement;
  const alike = () => [...part.querySelectorAll("a, summary")].filter((each) => each.isEqualNode(focused));
  const place = alike().indexOf(focused);
  part.replaceChildren(...copy.childNodes);
  if (place >= 0) (alike()[place] ?? alike()[0])?.focus({ preventScroll: true });
}

// An answered request can still lose. Its card keeps its height, so that no button moves.
function amend(card, fresh) {
  fresh.style.height = `${card.getBoundingClientRect().height}px`;
  const hadFocus = card.contains(document.activeElement);
  card.replaceWith(fresh);
  if (hadFocus) fresh.focus({ preventScroll: true });
  if (fresh.querySelector(".is-bad")) say(fresh.querySelector(".outcome").textContent);
}

function update(page) {
  document.title = page.title;
  const selected = getSelection().isCollapsed ? null : getSelection().anchorNode;
  const parts = [...document.querySelectorAll("[data-live]")];
  const paused = parts.find((part) => part.contains(selected));
  // The old stamp makes the next poll fetch what a paused part has missed.
  if (paused) say("This page waits to update while its text is selected.", true);
  else main.dataset.stamp = page.querySelector("main").dataset.stamp;
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (fresh && part !== paused) refill(part, fresh);
  }
  for (const fresh of page.querySelectorAll("#cards > .card")) {
    const card = document.getElementById(fresh.id);
    if (!card) {
      list.append(fresh);
      rest(fresh)();
      say("A new review is at the end of the list.");
    } else if (card.dataset.version !== fresh.dataset.version) {
      if (!card.matches(".ended")) lock(card, fresh);
      else if (fresh.matches(".ended")) amend(card, fresh);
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
  const followed = [".card:not(.ended)", ".ended:not([data-final])"].flatMap((selector) => [
    ...document.querySelectorAll(`#cards > ${selector}`),
  ]);
  address.searchParams.set("stamp", main.dataset.stamp);
  address.searchParams.set("shown", followed.slice(0, 100).map((card) => card.id));
  const asked = ++turn;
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
    // A reply that is none of our pages, such as a proxy's 502, says nothing of the answer.
    say(trouble ?? outcome ?? (fresh && reply.ok ? "Your answer is recorded." : NO_REPLY));
  } catch {
    say(NO_REPLY);
  } finally {
    sending = false;
    turn += 1;
    wake();
  }
  await poll();
}

list?.addEventListener("submit", answer);
// On a phone the toast lies over the box that its message asks the reader to mend.
list?.addEventListener("focusin", ({ target }) => {
  if (target.matches("input, textarea") && !toast.hasAttribute("data-lasting")) say("");
});
for (;;) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  if (!document.hidden && !sending) await poll();
}
