import { banners, board, manyRows } from "./board.js";
import * as detail from "./detail.js";
import { byId, h, patch } from "./dom.js";
import { logIn } from "./login.js";
import { api, loggedIn, logOut } from "./session.js";
import { capital, clock } from "./words.js";

const pause = { busy: 1000, idle: 2000, toast: 5000 };
const usualRows = 24;

const opened = new Set();
// wake cuts the wait for the next refresh short.
let wake = () => {};

async function run() {
  for (let notice = ""; ; notice = await watch()) {
    byId("app").hidden = true;
    byId("confirm").close();
    detail.close();
    patch(byId("board"));
    if (!loggedIn()) await logIn(notice);
    byId("app").hidden = false;
  }
}

// watch keeps the board up to date until the login ends, and returns why it did.
async function watch() {
  for (let last = null; loggedIn();) {
    const woken = new Promise((resolve) => { wake = resolve; });
    try {
      if (!document.hidden || !last) last = await refresh();
    } catch (error) {
      if (error.status === 401 && loggedIn()) {
        logOut();
        return "Your login has expired.";
      }
      patch(byId("banners"), h("p", { class: "banner bad" }, `Not up to date: ${error.message}.`, last && ` This is how things stood at ${clock(last.now)}.`));
    }
    const timer = setTimeout(wake, last?.jobs.length ? pause.busy : pause.idle);
    await woken;
    clearTimeout(timer);
  }
  return "";
}

async function refresh() {
  const status = await api(`status?limit=${opened.size > 0 ? manyRows : usualRows}`);
  document.title = status.counts.queued > 0 ? `${status.counts.queued} queued · pvegate` : "pvegate";
  byId("viewer").textContent = status.viewer.name;
  patch(byId("banners"), banners(status));
  patch(byId("board"), board(status, opened));
  await detail.refresh(false);
  return status;
}

let toastTimer;

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(byId("toast")), pause.toast);
}

// change asks first, since none of the changes can be undone.
async function change(path, question, consequence, verb) {
  const dialog = byId("confirm");
  byId("confirm-title").textContent = question;
  byId("confirm-text").textContent = consequence;
  byId("confirm-yes").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "yes") return;
  toast(await api(path, "POST").then((done) => done.message, (error) => `${capital(error.message)}.`));
  wake();
  await detail.refresh(true);
}

const actions = {
  job: detail.showJob,
  cancel: (id, name) => change(`jobs/${id}/cancel`, `Cancel the job for ${name}?`,
    "Its client sees it fail. capmox does not recover from that until the Machine is deleted.", "Cancel the job"),
  release: (vmid) => change(`ids/${vmid}/release`, `Release ID ${vmid}?`,
    "It can then go to another caller. If a client still takes the ID for its own, its delete destroys that caller's guest.", "Release the ID"),
  dismiss: (id, name) => change(`findings/${encodeURIComponent(id)}/dismiss`, "Dismiss this finding?", `${name}.`, "Dismiss"),
  toggle(name) {
    if (!opened.delete(name)) opened.add(name);
    wake();
  },
};

// setTheme takes "light", "dark", or null to follow the system.
function setTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (theme) document.documentElement.dataset.theme = theme;
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").value = dark ? "light" : "dark";
  byId("theme").ariaLabel = `${byId("theme").textContent} theme`;
}

document.addEventListener("click", ({ target }) => {
  const asked = target.closest("[data-action]")?.dataset;
  if (asked) actions[asked.action](asked.subject, asked.name);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").q.select();
    byId("search").q.focus();
  }
});
document.addEventListener("visibilitychange", () => wake());
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  detail.showHistory(event.target.q.value.trim());
});
byId("theme").addEventListener("click", ({ target }) => {
  localStorage.setItem("pvegate-theme", target.value);
  setTheme(target.value);
});
byId("log-out").addEventListener("click", () => {
  logOut();
  wake();
});

setTheme(localStorage.getItem("pvegate-theme"));
run();
