// The changes that a person can make. Each asks first, since none can be undone.

import { byId, h, patch } from "./dom.js";
import { holdKey, selection } from "./rows.js";
import { api, loggedIn } from "./session.js";
import { call, capital, guest, number, plural } from "./words.js";

const toastFor = 6000;
const mostListed = 200;

const kinds = {
  jobs: {
    path: "jobs/cancel", verb: "Cancel", thing: "job", key: (change) => change.job, named: (jobs) => ({ jobs }),
    line: (change) => `${guest(change)}: ${call(change)}`,
    consequence: "A cancelled job fails for its client. capmox does not recover from that until the Machine is deleted.",
  },
  ids: {
    path: "ids/release", verb: "Release", thing: "ID", key: holdKey, named: namedIDs, line: (change) => change.vmid,
    consequence: "A released ID can go to another caller. If a client still takes it for its own, its delete destroys that caller's guest.",
  },
};

// namedIDs asks for IDs only as long as they are held as they were shown.
function namedIDs(keys) {
  const pairs = keys.map((key) => key.split(":"));
  return { ids: pairs.map(([vmid]) => Number(vmid)), marks: Object.fromEntries(pairs.filter(([, mark]) => mark)) };
}

function release(key, caller) {
  const [vmid, mark] = key.split(":");
  return one(`ids/${vmid}/release?mark=${mark}`, `Release ID ${vmid}?`, `It is held for ${caller}. ${kinds.ids.consequence}`, "Release the ID");
}

export const changes = {
  cancel: (id, name) => one(`jobs/${id}/cancel`, `Cancel the job for ${name}?`, kinds.jobs.consequence, "Cancel the job"),
  release,
  dismiss: (id, name) => one(`findings/${encodeURIComponent(id)}/dismiss`, "Dismiss this finding?", `${name}.`, "Dismiss"),
  unpark: (id, name) => one(id ? `jobs/${id}/unpark` : "unpark", `Start ${name}?`,
    "No client has asked about this work since pvegate came back. It may make or destroy a guest that nobody expects.", "Start"),
  selected: (kind) => many(kind, kinds[kind].named([...selection])),
  matching: (kind, { caller, range }) => many(kind, { caller: caller.trim(), range: range.trim() || "100-999999999" }),
};

async function one(path, question, consequence, verb) {
  if (await agreed(question, consequence, verb)) await send(path);
}

// many shows what a choice comes to, and then changes exactly that.
async function many(name, choice) {
  const kind = kinds[name];
  const found = await api(kind.path, "POST", { ...choice, dry_run: true }).catch((error) => ({ done: [], message: `${capital(error.message)}.` }));
  const count = found.done.length;
  if (count === 0) {
    toast(found.left?.length > 0 ? `Nothing to ${kind.verb.toLowerCase()}: ${found.left[0].reason}.` : found.message);
    return;
  }
  const what = `${kind.verb} ${plural(count, kind.thing)}`;
  const lines = found.done.toSorted((a, b) => a.vmid - b.vmid).slice(0, mostListed).map((change) => [kind.line(change), h("span", { class: "muted" }, ` · ${change.caller}`)]);
  if (count > mostListed) lines.push(`and ${number(count - mostListed)} more`);
  const left = found.left.length > 0 ? ` ${number(found.left.length)} more cannot be changed.` : "";
  if (await agreed(`${what}?`, kind.consequence + left, what, lines)) await send(kind.path, kind.named(found.done.map(kind.key)));
}

async function agreed(question, consequence, verb, lines = []) {
  const dialog = byId("confirm");
  if (!loggedIn() || dialog.open) return false;
  toast("");
  patch(byId("confirm-title"), question);
  patch(byId("confirm-text"), consequence);
  patch(byId("confirm-list"), lines.map((line) => h("li", {}, line)));
  patch(byId("confirm-yes"), verb);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "yes";
}

// outcome gives the first reason for leaving something, as a toast has no room for all.
const outcome = ({ message, left }) => (left?.length > 0 ? `${message} ${capital(left[0].reason)}.` : message);

const send = async (path, body) => toast(await api(path, "POST", body).then(outcome, (error) => `${capital(error.message)}.`));

let toastTimer;

// toast is a popover, because only that can lie above an open dialog. Of the two, the one shown last does.
function toast(text) {
  const box = byId("toast");
  clearTimeout(toastTimer);
  box.togglePopover(false);
  patch(box);
  if (!text || !loggedIn()) return;
  box.showPopover();
  patch(box, text);
  toastTimer = setTimeout(toast, toastFor, "");
}

// forgetChanges closes and empties what a change has left on the page.
export function forgetChanges() {
  toast("");
  byId("confirm").close();
  for (const id of ["confirm-title", "confirm-text", "confirm-list"]) patch(byId(id));
}
