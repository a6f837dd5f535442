// The pages, by the first word of their address. A page has a title, a tab, and a way to draw
// itself from the status. If it needs more, it names a path of the status API, and gets that answer too,
// until it calls one final. Pages of the same list keep each other's ticks.

import { board, emptyIn } from "./board.js";
import { h } from "./dom.js";
import { report } from "./report.js";
import { action, address, card, empty, facts, findingRow, holdKey, holdRow, jobRow, selection, tickBox } from "./rows.js";
import { call, capital, date, duration, guest, number } from "./words.js";

const perPage = 50;

// pageAt returns the page at an address such as #/guest/200 or #/queue?lane=shared&page=2.
export function pageAt(hash) {
  const [, name, subject = "", query] = hash.match(/^#?\/?(\w*)(?:\/([\w-]+))?\/*(?:\?(.*))?$/) ?? [];
  const params = Object.fromEntries(new URLSearchParams(query));
  const page = Math.max(Number.parseInt(params.page, 10) || 1, 1);
  const at = { subject, params, page, offset: (page - 1) * perPage, here: subject ? `${name}/${subject}` : name };
  if (name === "") return { tab: "board", draw: board };
  return Object.hasOwn(pages, name) && Boolean(subject) === ["guest", "job"].includes(name) ? pages[name](at) : missing;
}

const missing = { title: "No such page", draw: () => h("p", { class: "card empty alone" }, "There is no page at this address.") };

const path = (name, params) => address(name, params).slice("#/".length);

const pages = {
  queue: (at) => ({
    title: at.params.lane ? `Queue of ${at.params.lane}` : "Queue", tab: "queue", list: `queue ${at.params.lane}`,
    path: path("jobs", { lane: at.params.lane, offset: at.offset, limit: perPage }),
    draw(_, list) {
      const total = list.running + list.queued;
      const note = total > 0 && [`${number(list.running)} running, ${number(list.queued)} queued`, emptyIn(list)].filter(Boolean).join(" · ");
      return card("queue", this.title, h("span", { class: "muted small" }, note),
        list.queued + selection.size > 0 && toolbar("jobs", "Cancel", list.jobs.filter((job) => job.cancellable).map((job) => job.id), !at.params.lane),
        h("ol", { class: "ticks" }, list.jobs.map((job) => jobRow(job, list.now, true))),
        total === 0 ? empty("Nothing is running or waiting.") : pager(at, total));
    },
  }),

  ids: (at) => ({
    title: "Reserved and withheld IDs", tab: "ids", list: "ids", path: path("ids", { offset: at.offset, limit: perPage }),
    draw(_, { ids, total, now }) {
      return card("ids", this.title, null,
        total + selection.size > 0 && toolbar("ids", "Release", ids.filter((hold) => hold.releasable).map(holdKey), true),
        h("ol", {}, ids.map((hold) => holdRow(hold, now, true))),
        total === 0 ? empty("No ID is reserved or withheld.") : pager(at, total));
    },
  }),

  findings: (at) => findingsPage(at, "Needs attention", (finding) => !finding.abandoned),
  abandoned: (at) => findingsPage(at, "Abandoned guests", (finding) => finding.abandoned),

  history: (at) => ({
    title: at.params.q ? `Search for ${at.params.q}` : "History", tab: "history", query: at.params.q, costly: true,
    path: path("history", { q: at.params.q, ...filterFor(at), cursor: at.params.cursor, limit: perPage }),
    draw(_, found) {
      return [entries(at, this.title, found), at.params.q && held(found)];
    },
  }),

  report: () => ({ title: "Report", tab: "report", costly: true, path: "report?limit=20", draw: (_, found) => report(found) }),

  guest: (at) => ({
    title: `Guest ${at.subject}`, costly: true,
    path: path("history", { vmid: at.subject, ...filterFor(at), cursor: at.params.cursor, limit: perPage }),
    draw({ findings, now }, found) {
      const own = findings.filter((finding) => String(finding.vmid) === at.subject);
      return [
        own.length > 0 && card("findings", "Needs attention", null, h("ol", {}, own.map((finding) => findingRow(finding, now)))),
        held(found),
        entries(at, `History of guest ${at.subject}`, found),
      ];
    },
  }),

  job: (at) => ({
    title: `Job ${at.subject}`, path: `jobs/${at.subject}`, final: (job) => job.ended, draw: ({ now }, job) => jobPage(job, now),
  }),
};

const findingsPage = (at, title, belongs) => ({
  title,
  draw({ findings, now }) {
    const own = findings.filter(belongs);
    return own.length === 0
      ? card("none", title, null, empty("None."))
      : card("findings", title, null, h("ol", {}, own.slice(at.offset, at.offset + perPage).map((finding) => findingRow(finding, now))), pager(at, own.length));
  },
});

// toolbar changes many rows at once: those that are ticked, or all that match a caller and a range.
// keys are those of this page. A tick stays when its row moves to another.
function toolbar(kind, verb, keys, canMatch) {
  const elsewhere = selection.size - keys.filter((key) => selection.has(key)).length;
  const field = (name, label, placeholder) => h("input", { name, placeholder, "aria-label": label, autocapitalize: "none", spellcheck: "false" });
  return [
    h("div", { class: `toolbar small ${selection.size > 0 ? "in-view" : ""}` },
      keys.length > 0 && tickBox(keys, "Select all on this page"),
      // A disabled button would lose the focus.
      action("selected", kind, { "aria-disabled": String(selection.size === 0), "aria-keyshortcuts": "Delete" }, `${verb} ${selection.size || "the"} selected`),
      selection.size > 0 && [
        action("untick", "", { class: "quiet" }, "Select none"),
        elsewhere > 0 && h("span", { class: "muted" }, `${number(elsewhere)} not on this page`),
        h("span", { class: "muted for-keyboard" }, `The Delete key ${verb.toLowerCase()}s them.`),
      ]),
    canMatch && h("form", { class: "toolbar small", "data-subject": kind },
      field("caller", "Caller", "Any caller"), field("range", "Range of IDs, such as 100-199", "Any ID range"),
      h("button", {}, `${verb} all that match…`)),
  ];
}

const pageLink = (at, params, text) => h("a", { href: address(at.here, { ...at.params, ...params }), "data-key": text }, text);

function pager(at, total) {
  const last = Math.ceil(total / perPage);
  return (last > 1 || at.page > 1) && h("div", { class: "more small" },
    h("span", {}, at.page > last ? "The list is shorter now." : `${number(at.offset + 1)} to ${number(Math.min(at.offset + perPage, total))} of ${number(total)}`),
    at.page > 1 && pageLink(at, { page: Math.min(at.page - 1, last) }, "Previous"),
    at.page < last && pageLink(at, { page: at.page + 1 }, "Next"));
}

const held = ({ ids, now }) => ids.length > 0 && card("ids", "Reserved or withheld", null, h("ul", {}, ids.map((hold) => holdRow(hold, now))));

const outcomes = { All: "", Failed: "failed", Cancelled: "cancelled", Refused: "refused" };

// To the status API, a cancelled job is one kind of failed job. To a person they are two things.
const filterFor = ({ params: { outcome } }) =>
  ({ failed: { outcome, cancelled: "false" }, cancelled: { cancelled: "true" } })[outcome] ?? { outcome };

function entries(at, title, { jobs, next, complete, now }) {
  const filter = ([name, outcome]) =>
    h("a", { href: address(at.here, { q: at.params.q, outcome }), "aria-current": outcome === (at.params.outcome ?? "") && "true" }, name);
  const cut = !complete && !next;
  return card("entries", title, h("span", { class: "filters small" }, Object.entries(outcomes).map(filter)),
    h("ol", {}, jobs.map((job) => jobRow(job, now))),
    jobs.length === 0 && !cut && empty("Nothing in the history matches."),
    Boolean(next || cut || at.params.cursor) && h("div", { class: "more small" },
      h("span", {}, cut && "Not all of the history could be read. There may be more."),
      at.params.cursor && pageLink(at, { cursor: "" }, "Newest"),
      next && pageLink(at, { cursor: next }, "Older")));
}

const jobPage = (job, now) => card("detail", `${capital(call(job))}${job.vmid ? `: ${guest(job)}` : ""}`, h("code", {}, job.id),
  h("ol", {}, jobRow(job, now)),
  facts({
    Caller: [job.caller, job.client && ` (${job.client})`, job.address && ` from ${job.address}`].filter(Boolean).join(""),
    Request: job.method && `${job.method} ${job.path}`,
    Node: job.node,
    Lanes: job.lanes.length > 0 && job.lanes.map((lane, i) => [i > 0 && ", ", h("a", { href: address("queue", { lane }) }, lane)]),
    "Held by": job.waits_for?.holders.join(", "),
    Settings: job.settings,
    Asked: date(job.created),
    Time: `waited ${duration(job.wait_seconds)}, ran ${duration(job.run_seconds)}`,
    Attempts: job.attempts,
    "Left behind": job.orphans?.join(", "),
    "Task ID": job.task_id,
  }),
  job.log && h("pre", { tabindex: 0, "aria-label": "Log" }, job.log.join("\n")));
