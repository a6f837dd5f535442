// The parts that the pages share. A button names its action, and app.js carries it out.

import { h, svg } from "./dom.js";
import { about, call, capital, date, duration, guest, number, outcome, prose, secondsBetween } from "./words.js";

// address returns that of a page, without the parameters that are empty.
export function address(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${page}${query && "?"}${query}`;
}

export const action = (name, subject, attributes, ...children) =>
  h("button", { "data-action": name, "data-subject": subject, "data-key": name, ...attributes }, children);

// selection has the keys of the ticked rows.
export const selection = new Set();

export const tickBox = (keys, label) =>
  action("tick", keys.join(" "), { role: "checkbox", "aria-label": label, "aria-checked": String(keys.every((key) => selection.has(key))) });

// Each mark has a shape as well as a colour.
const cross = "M5.5 5.5l5 5m0-5l-5 5";
const shapes = { done: "M4.8 8.2l2.2 2.2 4.2-4.6", failed: cross, refused: cross, cancelled: "M5 8h6", sent: "M4.5 8h6.5m-2.5-3l3 3-3 3" };

export const mark = (state) => svg("svg", { class: `mark ${state}`, viewBox: "0 0 16 16", role: "img", "aria-label": state },
  svg("circle", { cx: 8, cy: 8, r: shapes[state] ? 8 : 5 }), shapes[state] && svg("path", { d: shapes[state] }));

export const card = (key, title, extra, ...body) =>
  h("section", { class: `card ${key}`, "data-key": `${key} ${title}`, "aria-label": title },
    h("div", { class: "heading" }, h("h2", {}, title), extra), body);

export const empty = (text) => h("p", { class: "empty" }, text);

export const facts = (pairs) =>
  h("dl", { class: "facts" }, Object.entries(pairs).map(([name, value]) => Boolean(value) && [h("dt", {}, name), h("dd", {}, value)]));

export const guestLink = (vmid, name) => h("a", { class: "plain", href: address(`guest/${vmid}`) }, h("b", {}, vmid), name && ` ${name}`);

export const jobLink = (job) => h("a", { class: "to-job", href: address(`job/${job.id}`) }, capital(call(job)));

export function jobRow(job, now, ticks = false) {
  const state = outcome(job);
  const [time, note] = times(job, now);
  return h("li", { class: `job ${state}`, "data-key": job.id, "data-vmid": job.vmid },
    ticks && h("span", { class: "tick" }, job.cancellable && tickBox([job.id], `Select ${guest(job)}`)),
    h("span", { class: "place" }, job.position ? number(job.position) : mark(state)),
    h("div", { class: "guest" },
      h("p", {}, job.vmid ? guestLink(job.vmid, job.name) : job.name ?? job.node),
      h("p", { class: "muted small" }, jobLink(job), ` · ${job.caller}`)),
    h("div", { class: "doing small" }, job.ended ? ending(job, state) : doing(job), job.attempts > 1 && ` (attempt ${job.attempts})`,
      job.percent > 0 && h("progress", { max: 100, value: job.percent, "aria-label": `Copy of ${guest(job)}` }),
      job.steps && h("ol", { class: "steps", "aria-label": "Steps" }, job.steps.map(step))),
    h("div", { class: "time small" }, h("span", {}, time), h("span", { class: "muted" }, note)),
    h("div", { class: "act" },
      job.cancellable && job.parked && action("unpark", job.id, { "data-name": `the job for ${guest(job)}`, "aria-label": `Start ${guest(job)}` }, "Start"),
      job.cancellable && action("cancel", job.id, { "data-name": guest(job), "aria-label": `Cancel ${guest(job)}` }, "Cancel")));
}

const doing = (job) => [prose(capital(job.activity)), job.percent > 0 && ` ${Math.round(job.percent)}%`];

const stepNotes = { current: " (now)", skipped: " (not run)" };

const step = ({ text, state }) => h("li", { class: state }, mark(state), h("span", {}, text, stepNotes[state]));

function ending(job, state) {
  const detail = job.exit && job.exit !== "OK" ? job.exit.replace(/^pvegate: (cancelled )?/, "") : job.settings && `set ${job.settings}`;
  return [h("b", {}, capital(state), job.undone && " and undone"), detail && ` · ${detail}`];
}

function times(job, now) {
  const waited = `waited ${duration(job.wait_seconds)}`;
  if (job.ended) return [date(job.ended), `${duration(secondsBetween(job.ended, now))} ago`];
  if (job.state !== "queued") return [`running ${duration(job.run_seconds)}`, waited];
  return [job.starts_in_seconds ? `starts in ${about(job.starts_in_seconds)}` : "cannot tell when", waited];
}

const holdStates = { reserved: "reserved", destroyed: "withheld: destroyed", failed: "withheld: job failed", volumes: "withheld: owns volumes" };

function holdEnd({ state, until }, now) {
  if (until) return `${duration(secondsBetween(now, until))} left`;
  return state === "volumes" ? "until they are deleted" : "no end yet";
}

// holdKey names an ID together with its present hold, so that a tick or a click never passes to the next one.
export const holdKey = ({ vmid, mark }) => `${vmid}:${mark ?? ""}`;

export const holdRow = (hold, now, ticks = false) =>
  h("li", { class: "hold", "data-key": hold.vmid },
    ticks && h("span", { class: "tick" }, hold.releasable && tickBox([holdKey(hold)], `Select ${hold.vmid}`)),
    h("div", {},
      guestLink(hold.vmid), " ", h("span", { class: "tag" }, holdStates[hold.state] ?? hold.state),
      h("p", { class: "muted small" }, `${holdEnd(hold, now)} · ${hold.caller}`)),
    hold.releasable && action("release", holdKey(hold), { "data-name": hold.caller, "aria-label": `Release ${hold.vmid}` }, "Release"));

export const findingRow = (finding, now) =>
  h("li", { class: "finding", "data-key": finding.id },
    h("div", { class: "heading" },
      h("h3", {}, finding.vmid ? h("a", { class: "plain", href: address(`guest/${finding.vmid}`) }, finding.title) : finding.title),
      h("span", { class: "muted small" }, `found ${duration(secondsBetween(finding.since, now))} ago `,
        finding.kind === "jobs-parked" && action("unpark", "", { "data-name": "all the parked jobs that you may change" }, "Start all"),
        finding.dismissible && action("dismiss", finding.id, { "data-name": finding.title }, "Dismiss"))),
    facts({ Cause: prose(finding.cause), Cure: prose(finding.cure) }));
