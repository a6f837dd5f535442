// The rows that the board and the search share. A button names its action, and app.js carries it out.

import { h } from "./dom.js";
import { call, capital, duration, guest, number, secondsBetween } from "./words.js";

export const action = (name, subject, attributes, ...children) =>
  h("button", { "data-action": name, "data-subject": subject, ...attributes }, children);

export const dot = (state) => h("span", { class: `dot ${state}`, role: "img", "aria-label": state });

export const card = (key, title, extra, ...body) =>
  h("section", { class: `card ${key}`, "data-key": `${key} ${title}`, "aria-label": title },
    h("div", { class: "heading" }, h("h2", {}, title), extra), body);

export const facts = (pairs) =>
  h("dl", { class: "facts" }, Object.entries(pairs).map(([name, value]) => Boolean(value) && [h("dt", {}, name), h("dd", {}, value)]));

export const jobLink = (job) =>
  action("job", job.id, { class: "link cut" }, h("b", {}, job.vmid ?? job.id), job.name ? ` ${job.name}` : null);

export function jobRow(job, now) {
  const queued = job.state === "queued";
  return h("li", { class: `job ${job.state}`, "data-key": job.id, "data-vmid": job.vmid },
    h("span", { class: "place" }, job.position ? number(job.position) : dot(job.state)),
    h("div", { class: "guest" }, jobLink(job), h("span", { class: "muted small cut" }, `${capital(call(job))} · ${job.caller}`)),
    h("div", { class: `doing small ${queued ? "muted" : ""} ${job.state === "failed" ? "bad" : ""}` },
      job.ended ? job.exit : capital(job.activity),
      job.percent ? ` ${Math.round(job.percent)}%` : null,
      job.attempts > 1 && ` (attempt ${job.attempts})`,
      !queued && !job.ended && h("progress", { max: 100, value: job.percent ?? 0, "aria-label": `Copy of ${guest(job)}` })),
    h("div", { class: "time small" }, h("span", {}, outlook(job, now)), h("span", { class: "muted" }, `waited ${duration(job.wait_seconds)}`)),
    h("div", { class: "act" }, job.cancellable && action("cancel", job.id, { "data-name": guest(job), "aria-label": `Cancel ${guest(job)}` }, "Cancel")));
}

function outlook(job, now) {
  if (job.ended) return `${duration(secondsBetween(job.ended, now))} ago`;
  if (job.state !== "queued") return `running ${duration(job.run_seconds)}`;
  return job.likely_wait_seconds ? `starts in ~${duration(job.likely_wait_seconds)}` : null;
}

const holdStates = { reserved: "reserved", destroyed: "withheld: destroyed", failed: "withheld: job failed", volumes: "withheld: owns volumes" };

const holdEnd = ({ state, until }, now) => {
  if (until) return `${duration(secondsBetween(now, until))} left`;
  return state === "volumes" ? "until they are deleted" : "destroy pending";
};

export const holdRow = (hold, now) =>
  h("li", { class: "hold", "data-key": hold.vmid },
    h("div", {},
      h("b", {}, hold.vmid), " ", h("span", { class: "tag" }, holdStates[hold.state] ?? hold.state),
      h("p", { class: "muted small cut" }, `${holdEnd(hold, now)} · ${hold.caller}`)),
    hold.releasable && action("release", hold.vmid, { "aria-label": `Release ${hold.vmid}` }, "Release"));
