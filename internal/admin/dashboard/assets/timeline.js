import { h, svg } from "./dom.js";
import { card, dot, jobLink } from "./rows.js";
import { call, clock, duration } from "./words.js";

const maxRows = 24;
// An older burst of work would squeeze the latest one into a sliver.
const maxGap = 10 * 60 * 1000;
const ticks = [0, 25, 50, 75, 100];

// latest returns the started and finished jobs to draw, oldest first, with their times in milliseconds.
function latest(status) {
  const spans = [...status.jobs.filter((job) => job.state !== "queued"), ...status.recent]
    .map((job) => ({ job, from: Date.parse(job.created), to: Date.parse(job.ended ?? status.now) }))
    .sort((a, b) => b.to - a.to);
  const kept = [];
  for (const span of spans.slice(0, maxRows)) {
    if (kept.length > 0 && Math.min(...kept.map((k) => k.from)) - span.to > maxGap) break;
    kept.push(span);
  }
  return kept.sort((a, b) => a.from - b.from || a.job.wait_seconds - b.job.wait_seconds);
}

export function timeline(status) {
  const spans = latest(status);
  const legend = h("p", { class: "legend small", "aria-hidden": "true" }, dot("queued"), "waiting", dot("running"), "running", dot("failed"), "failed");
  if (spans.length === 0) return card("recent", "Recent jobs", null, h("p", { class: "empty" }, "No job has run lately."));

  const start = spans[0].from;
  const length = Math.max(Math.max(...spans.map((span) => span.to)) - start, 1000);
  const share = (milliseconds) => (100 * milliseconds) / length;
  const bar = (kind, x, width) => svg("rect", { class: kind, x: `${x.toFixed(2)}%`, width: `${width.toFixed(2)}%`, y: 5, height: 9, rx: 2 });

  const row = ({ job, from }) => {
    const x = share(from - start);
    const wait = share(job.wait_seconds * 1000);
    const run = Math.max(share(job.run_seconds * 1000), 0.6);
    const summary = `${call(job)}: waited ${duration(job.wait_seconds)}, ran ${duration(job.run_seconds)}, ${job.exit ?? job.activity}`;
    return h("li", { "data-key": job.id },
      jobLink(job),
      svg("svg", { role: "img" }, svg("title", {}, summary),
        ticks.map((at) => svg("line", { x1: `${at}%`, x2: `${at}%`, y2: "100%" })),
        bar("wait", x, wait), bar(job.state, Math.min(x + wait, 100 - run), run)),
      job.state === "failed"
        ? h("span", { class: "bad cut" }, job.cause === "cancelled" ? "cancelled" : "failed")
        : h("span", { class: "muted cut" }, `${duration(job.wait_seconds)} + ${duration(job.run_seconds)}`));
  };
  const label = (at) => svg("text", {
    x: `${at}%`, y: 15, class: at % 100 !== 0 && "inner", "text-anchor": { 0: "start", 100: "end" }[at] ?? "middle",
  }, clock(start + (length * at) / 100));
  const axis = h("li", { "aria-hidden": "true" }, h("span", {}), svg("svg", {}, ticks.map(label)), h("span", { class: "muted" }, "wait + run"));

  return card("recent", "Recent jobs", legend, h("ol", { class: "timeline" }, spans.map(row), axis));
}
