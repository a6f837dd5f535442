import { h } from "./dom.js";
import { action, card, dot, facts, holdRow, jobRow } from "./rows.js";
import { timeline } from "./timeline.js";
import { duration, number, plural, prose, secondsBetween } from "./words.js";

// A list shows a few rows, and many once it is opened. Search finds the rest.
export const manyRows = 200;
const fewRows = { findings: 3, ids: 8, lane: 5 };

// board draws a status. opened holds the names of the lists that are opened.
export const board = (status, opened) => [
  tiles(status),
  status.findings.length > 0 && findings(status, opened),
  h("div", { class: "columns" },
    h("div", { class: "stack" }, lanes(status, opened), timeline(status)),
    h("div", { class: "stack" }, health(status), ids(status, opened))),
];

export function banners({ store, draining, drain, viewer }) {
  const waiting = drain && (drain.safe
    ? " It is safe to remove pvegate."
    : ` ${plural(drain.jobs, "job")} and ${plural(drain.results, "unread result")} still need pvegate.`);
  return [
    !store.healthy && h("p", { class: "banner bad" }, "The store is down. New IDs and clones wait, and this is the last state known."),
    draining && h("p", { class: "banner" }, prose("Draining: new requests pass straight through, until `pvegate resume`."), waiting),
    !viewer.audit && h("p", { class: "banner" }, "You see only your own work. Sys.Audit on / shows everyone's."),
  ];
}

// list draws the first of items, which stand for total, and a way to see more.
function list(name, items, total, few, opened, row) {
  const open = opened.has(name);
  const shown = items.slice(0, open ? Math.max(manyRows, few) : few);
  const rest = total - shown.length;
  return [
    h("ol", {}, shown.map(row)),
    total > few && h("div", { class: "more small" },
      h("span", {}, rest > 0 ? `and ${number(rest)} more` : null),
      action("toggle", name, { class: "quiet", "aria-expanded": String(open) }, open ? "Show fewer" : "Show more")),
  ];
}

function tiles({ counts, totals, lanes }) {
  const tile = (name, value, note) =>
    h("div", { class: "card tile" }, h("dt", {}, name), h("dd", {}, h("b", {}, number(value)), h("span", { class: "muted small" }, note)));
  return h("dl", { class: "tiles" },
    tile("Running", counts.running, `on ${plural(lanes.filter((lane) => lane.running > 0).length, "lane")}`),
    tile("Queued", counts.queued, counts.queued > 0 ? `longest wait ${duration(counts.longest_wait_seconds)}` : "nothing waits"),
    tile("IDs held", counts.reserved + counts.withheld, `${number(counts.reserved)} reserved, ${number(counts.withheld)} withheld`),
    totals && tile("Conflicts prevented", totals.conflicts_prevented, "second claims to an ID"),
    totals && tile("Retries hidden", totals.retries_hidden, "after a lock timeout"));
}

function findings({ findings, now }, opened) {
  const row = (finding) => h("li", { class: "finding", "data-key": finding.id },
    h("div", { class: "heading" },
      h("h3", {}, finding.title),
      h("span", { class: "muted small" }, `found ${duration(secondsBetween(finding.since, now))} ago `,
        finding.dismissible && action("dismiss", finding.id, { "data-name": finding.title }, "Dismiss"))),
    facts({ Cause: prose(finding.cause), Cure: prose(finding.cure) }));
  return card("findings", "Needs attention", null, list("findings", findings, findings.length, fewRows.findings, opened, row));
}

function lanes({ lanes, jobs, now }, opened) {
  const draw = (name, extra, own, running, total) => card("lane", name, extra,
    total > 0 && list(`lane ${name}`, own, total, running + fewRows.lane, opened, (job) => jobRow(job, now)));
  const busyFirst = [...lanes].sort((a, b) => Math.sign(b.running + b.queued) - Math.sign(a.running + a.queued));
  const cards = busyFirst.map((lane) => {
    const total = lane.running + lane.queued;
    const notes = [
      total > 0 ? `${number(lane.running)} running, ${number(lane.queued)} queued` : "idle",
      lane.kind !== "guest" && `up to ${lane.copy_cap} at once`,
      lane.allocation_seconds && `allocates in ${duration(lane.allocation_seconds)}`,
    ];
    const extra = [
      h("span", { class: "tag" }, lane.kind === "guest" ? "clone source" : `${lane.kind} storage`),
      h("span", { class: "muted small" }, notes.filter(Boolean).join(" · ")),
    ];
    return draw(lane.name, extra, jobs.filter((job) => job.lanes.includes(lane.name)), lane.running, total);
  });
  const laneless = jobs.filter((job) => job.lanes.length === 0);
  if (laneless.length > 0) cards.push(draw("Jobs that need no storage", null, laneless, 0, laneless.length));
  return cards.length > 0 ? cards : card("lane", "Lanes", null, h("p", { class: "empty" }, "Nothing is running or waiting. Each storage appears here with its first job."));
}

function health({ upstreams, store, version }) {
  const part = (name, note, { healthy, error, no_quorum }) => {
    const trouble = healthy ? no_quorum && "No quorum: it can change nothing, and what it shows may be stale." : error ?? "Not reachable";
    return h("li", { class: "part" },
      dot(trouble ? "down" : "up"),
      h("div", {}, name, " ", h("span", { class: "muted small" }, note), Boolean(trouble) && h("p", { class: "bad small" }, trouble)));
  };
  return card("health", "Health", h("span", { class: "muted small cut" }, `pvegate ${version}`), h("ul", {},
    upstreams.map((upstream) => part(upstream.node ?? "Proxmox", upstream.url, upstream)),
    part("Store", store.kind === "redis" ? "Redis" : store.kind, store)));
}

function ids({ ids, counts, now }, opened) {
  return card("ids", "Reserved and withheld IDs", null, ids.length === 0
    ? h("p", { class: "empty" }, "None.")
    : list("ids", ids, counts.reserved + counts.withheld, fewRows.ids, opened, (hold) => holdRow(hold, now)));
}
