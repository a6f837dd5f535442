import { alarms, notices } from "./board.js";
import { changes, dropQuestions, forgetChanges } from "./change.js";
import { byId, h, patch } from "./dom.js";
import { follow } from "./follow.js";
import { logIn } from "./login.js";
import { pageAt } from "./pages.js";
import { address, selection } from "./rows.js";
import { loggedIn, logOut } from "./session.js";
import { capital, clock } from "./words.js";

// While someone is logged in, status follows the status, and content what the page needs besides.
let status = null;
let content = null;
let page = null;
// leave ends the login, with a notice for the next.
let leave;
// justLoggedIn is true from a login until the first answer.
let justLoggedIn = false;
// scrolled remembers how far down each entry of the browser's history was left, for Back. A link makes a new entry.
const scrolled = new Map();

async function run() {
  for (let notice = ""; ;) {
    justLoggedIn = !loggedIn();
    if (justLoggedIn) await logIn(notice);
    byId("app").hidden = false;
    status = follow("status?limit=24", draw);
    navigate();
    notice = await new Promise((resolve) => { leave = resolve; });
    logOut();
    forget();
  }
}

// forget leaves nothing of one person's work for the next to see.
function forget() {
  status.stop();
  content?.stop();
  status = content = page = null;
  scrolled.clear();
  selection.clear();
  forgetChanges();
  byId("app").hidden = true;
  byId("search").reset();
  for (const id of ["viewer", "alarms", "notices", "page"]) patch(byId(id));
  document.title = "pvegate";
}

function navigate() {
  if (!status) return;
  const last = page;
  if (last) scrolled.set(last.entry, scrollY);
  if (!history.state) history.replaceState(crypto.randomUUID(), "");
  content?.stop();
  dropQuestions();
  page = { ...pageAt(location.hash), entry: history.state, arriving: true, moveFocus: last !== null };
  if (page.list !== last?.list) selection.clear();
  content = page.path ? follow(page.path, draw, page.costly) : null;
  byId("search").q.value = page.query ?? "";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.tab === page.tab ? "page" : null;
  patch(byId("page"));
  draw();
}

function draw() {
  if ([status, content].some((feed) => feed?.error?.status === 401)) {
    leave(justLoggedIn
      ? "Proxmox took the password, but then refused its own ticket. It can do that if the user name has a % or a letter outside ASCII."
      : "Your login has expired, or your account has been disabled.");
    return;
  }
  const present = status.answer;
  if (present) justLoggedIn = false;
  const trouble = status.error?.message ?? status.late ?? (content?.answer ? content.error?.message : null);
  const asOf = content?.answer?.now ?? present?.now;
  patch(byId("alarms"), trouble
    ? h("p", { class: "banner bad" }, `Not up to date: ${trouble}.`, asOf && ` This is how things stood at ${clock(asOf)}.`)
    : present && alarms(present));
  byId("page").classList.toggle("stale", Boolean(trouble));
  const queued = !trouble && present?.counts.queued > 0 && `${present.counts.queued} queued`;
  document.title = [page.title, queued, "pvegate"].filter(Boolean).join(" · ");

  if (!present || (content && !content.answer)) {
    const error = content?.error;
    patch(byId("page"), h("p", { class: "card empty alone" }, error ? `${capital(error.message)}.` : "Loading…"));
    return;
  }
  if (page.final?.(content.answer)) content.stop();
  patch(byId("viewer"), present.viewer.name);
  patch(byId("notices"), notices(present));
  patch(byId("page"), page.draw(present, content?.answer));
  if (page.arriving) {
    page.arriving = false;
    if (page.moveFocus && !document.activeElement.matches("input")) byId("page").focus({ preventScroll: true });
    scrollTo(0, scrolled.get(page.entry) ?? 0);
  }
}

function refresh() {
  status?.wake();
  content?.wake();
}

// setTheme takes "light", "dark", or null to follow the system.
function setTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (theme) document.documentElement.dataset.theme = theme;
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").value = dark ? "light" : "dark";
  byId("theme").ariaLabel = `${byId("theme").textContent} theme`;
}

// tick selects some rows, or lets go of them if all are selected.
function tick(keys) {
  const all = keys.every((key) => selection.has(key));
  for (const key of keys) selection[all ? "delete" : "add"](key);
  draw();
}

document.addEventListener("click", ({ target }) => {
  const asked = target.closest("button[data-action]")?.dataset;
  if (asked?.action === "tick") tick(asked.subject.split(" "));
  else if (asked?.action === "untick") tick([...selection]);
  else if (asked) changes[asked.action](asked.subject, asked.name).then(refresh);
});
byId("page").addEventListener("submit", (event) => {
  event.preventDefault();
  changes.matching(event.target.dataset.subject, Object.fromEntries(new FormData(event.target))).then(refresh);
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || byId("confirm").open) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("search").q.select();
    byId("search").q.focus();
  } else if (event.key === "Delete" || event.key === "Backspace") { // A Mac's delete key is Backspace.
    document.querySelector('[data-action="selected"]')?.click();
  }
});
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", navigate);
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address("history", { q: event.target.q.value.trim() });
  byId("page").focus({ preventScroll: true });
});
byId("theme").addEventListener("click", ({ target }) => {
  localStorage.setItem("pvegate-theme", target.value);
  setTheme(target.value);
});
byId("log-out").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname); // An expired login keeps its address, to come back to.
  leave("");
});

history.scrollRestoration = "manual"; // The browser would scroll before the page has its content.
setTheme(localStorage.getItem("pvegate-theme"));
run();
