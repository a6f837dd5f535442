// The dialog that shows a guest's history, or one job with its log.

import { byId, h, patch } from "./dom.js";
import { facts, holdRow, jobRow } from "./rows.js";
import { api } from "./session.js";
import { call, capital, date, duration, guest } from "./words.js";

const dialog = byId("detail");
// A view has a title, a path to read, a way to draw the answer, and says if that may still change.
let view = null;

export const showHistory = (query) => open({ title: `History of ${query}`, path: `history?q=${encodeURIComponent(query)}`, draw: drawHistory });

export const showJob = (id) => open({ title: `Job ${id}`, path: `jobs/${encodeURIComponent(id)}`, draw: drawJob, live: (job) => !job.ended });

// refresh redraws a running job. A history reads the whole archive, so it is redrawn only after a change.
export async function refresh(changed) {
  if (dialog.open && (changed || view.again)) await load(view);
}

export function close() {
  view = null;
  dialog.close();
  patch(byId("detail-body"));
}

function open(next) {
  view = next;
  byId("detail-title").textContent = next.title;
  patch(byId("detail-body"), note("Looking…"));
  if (dialog.open) dialog.querySelector("button").focus();
  else dialog.showModal();
  return load(next);
}

async function load(wanted) {
  let content;
  try {
    const answer = await api(wanted.path);
    wanted.again = wanted.live?.(answer);
    content = wanted.draw(answer);
  } catch (error) {
    content = note(`${capital(error.message)}.`);
  }
  if (view === wanted) patch(byId("detail-body"), content);
}

const note = (text) => h("p", { class: "empty" }, text);

const drawHistory = ({ jobs, ids, complete, now }) => [
  h("ul", {}, ids.map((hold) => holdRow(hold, now))),
  h("ol", {}, jobs.map((job) => jobRow(job, now))),
  complete ? jobs.length === 0 && note("No job matches. pvegate remembers the jobs of the last 7 days.") : note("There may be older jobs."),
];

const drawJob = (job) => [
  facts({
    Guest: guest(job),
    Call: `${capital(call(job))} on ${job.node}`,
    Caller: `${job.caller} (${job.client})`,
    Lanes: job.lanes.join(", "),
    Asked: date(job.created),
    Time: `waited ${duration(job.wait_seconds)}, ran ${duration(job.run_seconds)}`,
    Attempts: job.attempts,
    State: `${job.state}: ${job.exit ?? job.activity}`,
    "Left behind": job.orphans?.join(", "),
    "Task ID": job.task_id,
  }),
  job.log && h("pre", { tabindex: 0, "aria-label": "Log" }, job.log.join("\n")),
];
