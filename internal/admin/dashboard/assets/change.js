// The changes that a person can make. Each asks first, since none can be undone.

import { byId, h, patch } from "./dom.js";
import { address, holdKey, selection } from "./rows.js";
import { api } from "./session.js";
import { toast } from "./toast.js";
import { call, capital, guest, number, plural } from "./words.js";

const mostListed = 200;

const kinds = {
  jobs: {
    path: "jobs/cancel", verb: "Cancel", thing: "job", key: (change) => change.job, named: (jobs) => ({ jobs }),
    line: (change) => (change.call ? `${guest(change)}: ${call(change)}` : `Job ${change.job}`),
    page: (change) => `job/${change.job}`,
    consequence: "A cancelled job fails for its client. capmox does not recover from that until the Machine is deleted.",
  },
  ids: {
    path: "ids/release", verb: "Release", thing: "ID", key: holdKey, named: namedIDs,
    line: (change) => change.vmid, page: (change) => `guest/${change.vmid}`,
    consequence: "A released ID can go to another caller. If a client still takes it for its own, its delete destroys that caller's guest.",
  },
};

// These count the pages that have been left and the logins that have ended. An answer that comes
// late asks no question on another page, and tells nothing to another person.
let visit = 0;
let login = 0;
// checking is true while pvegate is being asked what a choice comes to.
let checking = false;

const link = (page, text) => h("a", { href: address(page) }, text);

// namedIDs asks for IDs only as long as they are held as they were shown.
function namedIDs(keys) {
  const pairs = keys.map((key) => key.split(":"));
  return { ids: pairs.map(([vmid]) => Number(vmid)), marks: Object.fromEntries(pairs.filter(([, mark]) => mark)) };
}

function release(key, caller) {
  const [vmid, mark] = key.split(":");
  return one(`ids/${vmid}/release?mark=${mark}`, `Release ID ${vmid}?`, `It is held for ${caller}. ${kinds.ids.consequence}`, "Release the ID",
    link(`guest/${vmid}`, "Show its history"));
}

export const changes = {
  cancel: (id, name) => one(`jobs/${id}/cancel`, `Cancel the job for ${name}?`, kinds.jobs.consequence, "Cancel the job", link(`job/${id}`, "Show the job")),
  release,
  dismiss: (id, name) => one(`findings/${encodeURIComponent(id)}/dismiss`, "Dismiss this finding?", `${name}.`, "Dismiss"),
  unpark: (id, name) => one(id ? `jobs/${id}/unpark` : "unpark", `Start ${name}?`,
    "No client has asked about this work since pvegate came back. It may make or destroy a guest that nobody expects.", "Start"),
  async selected(kind) {
    const keys = [...selection];
    if (keys.length > 0 && await many(kind, kinds[kind].named(keys))) keys.forEach((key) => selection.delete(key));
  },
  matching: (kind, { caller, range }) => many(kind, { caller: caller.trim(), range: range.trim() || "100-999999999" }),
};

async function one(path, question, consequence, verb, more = null) {
  if (await agreed(question, consequence, verb)) await send(path, undefined, ({ message }) => [message, more && [" ", more]]);
}

// many shows what a choice comes to, and then changes exactly that. It reports whether the choice has been dealt with.
async function many(name, choice) {
  const kind = kinds[name];
  const asked = visit;
  toast(`Looking for what to ${kind.verb.toLowerCase()}…`, { stays: true });
  checking = true;
  const found = await api(kind.path, "POST", { ...choice, dry_run: true }).catch((error) => ({ error }));
  if (asked !== visit) return false;
  checking = false;
  if (found.error) {
    toast(`${capital(found.error.message)}.`, { stays: true });
    return false;
  }
  const count = found.done.length;
  if (count === 0) {
    toast(found.left.length > 0 ? [`Nothing to ${kind.verb.toLowerCase()}.`, leftList(kind, found.left)] : found.message, { stays: found.left.length > 0 });
    return true;
  }
  const what = `${kind.verb} ${plural(count, kind.thing)}`;
  const lines = firstOf(found.done, (change) => [kind.line(change), h("span", { class: "muted" }, ` · ${change.caller}`)]);
  const left = found.left.length > 0 ? ` ${number(found.left.length)} more cannot be changed.` : "";
  return await agreed(`${what}?`, kind.consequence + left, what, lines) &&
    send(kind.path, kind.named(found.done.map(kind.key)), (result) => [result.message, leftList(kind, [...result.left, ...found.left])], found.left.length > 0);
}

// firstOf lists some changes by VMID, as many as a person would read.
const firstOf = (changes, line) => [
  changes.toSorted((a, b) => a.vmid - b.vmid).slice(0, mostListed).map((change) => h("li", {}, line(change))),
  changes.length > mostListed && h("li", {}, `and ${number(changes.length - mostListed)} more`),
];

const leftList = (kind, left) => left.length > 0 &&
  h("ul", { "aria-label": "Not changed" }, firstOf(left, (change) => [link(kind.page(change), kind.line(change)), ` · ${capital(change.reason)}.`]));

async function agreed(question, consequence, verb, lines = []) {
  const dialog = byId("confirm");
  toast();
  if (dialog.open) return false;
  patch(byId("confirm-title"), question);
  patch(byId("confirm-text"), consequence);
  patch(byId("confirm-list"), lines);
  patch(byId("confirm-yes"), verb);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  // The button that asked may have gone with its row meanwhile.
  if (!byId("app").contains(document.activeElement)) byId("page").focus({ preventScroll: true });
  return dialog.returnValue === "yes";
}

// send makes a change, tells how it went, and reports whether it was made. Bad news stays until it has been read.
async function send(path, body, describe, badNews = false) {
  const asker = login;
  toast("Waiting for pvegate…", { stays: true });
  const result = await api(path, "POST", body).catch((error) => ({ error, message: `${capital(error.message)}.`, left: [] }));
  if (asker === login) toast(describe(result), { stays: badNews || Boolean(result.error) || result.left?.length > 0 });
  return !result.error;
}

// dropQuestions gives up whatever has not been confirmed, because its page has been left.
export function dropQuestions() {
  visit++;
  if (checking) toast();
  checking = false;
  byId("confirm").close();
}

// forgetChanges closes and empties what a change has left on the page.
export function forgetChanges() {
  login++;
  dropQuestions();
  toast();
  for (const id of ["confirm-title", "confirm-text", "confirm-list"]) patch(byId(id));
}
