// The report: what went wrong while pvegate only watched.

import { h } from "./dom.js";
import { card, empty, jobRow } from "./rows.js";
import { date, number, plural, prose } from "./words.js";

function summary({ calls, since, watching, troubles, unseen, complete }) {
  if (calls === 0) {
    return watching
      ? "pvegate is watching, and has seen no call yet that it would have governed."
      : "pvegate has watched no call. It does so with `mode: watch`, and during a drain.";
  }
  return [
    `Since ${date(since)}, pvegate has watched ${plural(calls, "call")} that it would have governed.`,
    troubles.length === 0 && "None was seen to meet a trouble that pvegate prevents.",
    unseen > 0 && `Not counted: ${plural(unseen, "task")} whose end or log pvegate has not seen. It learns those when a client asks for the task's status.`,
    !complete && "Not all of the history could be read, so there may be more.",
  ].filter(Boolean).join(" ");
}

const withDisks = (job) => ({ ...job, exit: `left ${job.orphans.join(", ")}` });

export const report = (found) => [
  card("summary", "What pvegate would have prevented", null, empty(prose(summary(found)))),
  found.troubles.map(({ kind, title, count, jobs }) => card("entries", title, null,
    h("ol", {}, jobs.map((job) => jobRow(kind === "disk-left" ? withDisks(job) : job, found.now))),
    count > jobs.length && h("div", { class: "more small" }, h("span", {}, `and ${number(count - jobs.length)} older ones`)))),
];
