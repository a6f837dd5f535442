import { h } from "./dom.js";
import { address, card, empty, findingRow, holdRow, jobRow, mark } from "./rows.js";
import { timeline } from "./timeline.js";
import { about, clock, duration, number, plural, prose, secondsBetween } from "./words.js";

// The board shows the first few rows of each list. The list's own page has them all.
const fewRows = { findings: 3, abandoned: 5, ids: 6, lane: 5 };

export const board = (status) => [
  tiles(status),
  findings(status),
  h("div", { class: "columns" },
    h("div", { class: "stack" }, lanes(status), timeline(status)),
    h("div", { class: "stack" }, health(status), abandoned(status), ids(status))),
];

// alarms stay in view on every page, and notices stand at its top.
export const alarms = ({ store }) =>
  !store.healthy && h("p", { class: "banner bad" }, "The store is down. New IDs and clones wait, and this is the last state known.");

export function notices({ watching, draining, drain, stopping, viewer }) {
  const unless = drain?.unless ? `, unless ${drain.unless}` : "";
  const waiting = drain && (drain.safe ? ` It is safe to remove pvegate${unless}.` : ` It is waiting for ${drain.waits_for}.`);
  return [
    stopping && h("p", { class: "banner" },
      `Stopping: pvegate is waiting for ${stopping.waits_for}. It stops by ${clock(stopping.by)} at the latest, and this page with it.`),
    watching && h("p", { class: "banner" }, "Watch mode: every call passes through as it is. ", h("a", { href: address("report") }, "See what went wrong.")),
    draining && h("p", { class: "banner" }, prose("Draining: new requests pass straight through, until `pvegate resume`."), waiting),
    !viewer.audit && h("p", { class: "banner" }, "You see only your own work. Sys.Audit on / shows everyone's."),
  ];
}

// emptyIn says when the last of some queued jobs will have started.
export const emptyIn = ({ queued, empty_in_seconds: seconds }) => queued > 0 && (seconds ? `empty in ${about(seconds)}` : "cannot tell when empty");

// list draws some rows that stand for total, and a link to the rest.
const list = (rows, total, href) => [
  h("ol", {}, rows),
  total > rows.length && h("div", { class: "more small" }, h("span", {}, `and ${number(total - rows.length)} more`), h("a", { href }, "Show all")),
];

function tiles({ counts, totals, lanes }) {
  const tile = (name, value, note) =>
    h("div", { class: "card tile" }, h("dt", {}, name), h("dd", {}, h("b", {}, number(value)), h("span", { class: "muted small" }, note)));
  return h("dl", { class: "tiles" },
    tile("Running", counts.running, `on ${plural(lanes.filter((lane) => lane.running > 0).length, "lane")}`),
    tile("Queued", counts.queued, emptyIn(counts) || "nothing waits"),
    tile("IDs held", counts.reserved + counts.withheld, `${number(counts.reserved)} reserved, ${number(counts.withheld)} withheld`),
    totals && tile("Conflicts prevented", totals.conflicts_prevented, "second claims to an ID"),
    totals && tile("Retries hidden", totals.retries_hidden, "after a lock timeout"));
}

function findings({ findings, now }) {
  const own = findings.filter((finding) => !finding.abandoned);
  return own.length > 0 && card("findings", "Needs attention", null,
    list(own.slice(0, fewRows.findings).map((finding) => findingRow(finding, now)), own.length, address("findings")));
}

function abandoned({ findings, now }) {
  const own = findings.filter((finding) => finding.abandoned);
  const row = (finding) => h("li", { class: "part", "data-key": finding.id }, h("div", {},
    h("a", { class: "plain", href: address(`guest/${finding.vmid}`) }, finding.title),
    h("p", { class: "muted small" }, `found ${duration(secondsBetween(finding.since, now))} ago · ${finding.caller}`)));
  return own.length > 0 && card("findings abandoned", "Abandoned guests", h("a", { class: "small", href: address("abandoned") }, "What to do"),
    list(own.slice(0, fewRows.abandoned).map(row), own.length, address("abandoned")));
}

function lanes({ lanes, jobs, now }) {
  const rows = (own) => own.slice(0, own.filter((job) => job.state !== "queued").length + fewRows.lane).map((job) => jobRow(job, now));
  const busyFirst = [...lanes].sort((a, b) => Math.sign(b.running + b.queued) - Math.sign(a.running + a.queued));
  const cards = busyFirst.map((lane) => {
    const total = lane.running + lane.queued;
    const notes = [
      total > 0 ? `${number(lane.running)} running, ${number(lane.queued)} queued` : "idle",
      emptyIn(lane),
      lane.kind !== "guest" && `up to ${lane.copy_cap} at once`,
      lane.allocation_seconds && `allocates in ${duration(lane.allocation_seconds)}`,
    ];
    const extra = [
      h("span", { class: "tag" }, lane.kind === "guest" ? "clone source" : `${lane.kind} storage`),
      h("span", { class: "muted small" }, notes.filter(Boolean).join(" · ")),
    ];
    return card("lane", lane.name, extra, list(rows(jobs.filter((job) => job.lanes.includes(lane.name))), total, address("queue", { lane: lane.name })));
  });
  const laneless = jobs.filter((job) => job.lanes.length === 0);
  if (laneless.length > 0) {
    const shown = rows(laneless);
    cards.unshift(card("lane", "Jobs that need no storage", shown.length < laneless.length && h("a", { class: "small", href: address("queue") }, "Show all"), h("ol", {}, shown)));
  }
  return cards.length > 0 ? cards : card("lane", "Lanes", null, empty("Nothing is running or waiting. Each storage appears here with its first job."));
}

function health({ upstreams, store, version }) {
  const part = (name, note, { healthy, error, no_quorum }) => {
    const trouble = healthy ? no_quorum && "No quorum: it can change nothing, and what it shows may be stale." : error ?? "Not reachable";
    return h("li", { class: "part" },
      mark(trouble ? "down" : "up"),
      h("div", {}, name, " ", h("span", { class: "muted small" }, note), Boolean(trouble) && h("p", { class: "bad small" }, trouble)));
  };
  return card("health", "Health", h("span", { class: "muted small" }, `pvegate ${version}`), h("ul", {},
    upstreams.map((upstream) => part(upstream.node ?? "Proxmox", upstream.url, upstream)),
    part("Store", store.kind === "redis" ? "Redis" : store.kind, store)));
}

const ids = ({ ids, counts, now }) => card("ids", "Reserved and withheld IDs", null, ids.length === 0
  ? empty("None.")
  : list(ids.slice(0, fewRows.ids).map((hold) => holdRow(hold, now)), counts.reserved + counts.withheld, address("ids")));
