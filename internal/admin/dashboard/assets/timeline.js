import { h, svg } from "./dom.js";
import { address, card, empty, guestLink, jobLink, mark } from "./rows.js";
import { clock, duration, outcome } from "./words.js";

const maxRows = 16;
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
  const legend = h("p", { class: "legend small", "aria-hidden": "true" },
    Object.entries({ queued: "waiting", running: "running", done: "done", failed: "failed" }).map(([state, word]) => [mark(state), word]));
  if (spans.length === 0) return card("recent", "Recent jobs", null, empty("No job has run lately."));

  const start = spans[0].from;
  const length = Math.max(Math.max(...spans.map((span) => span.to)) - start, 4000); // A second for each tick.
  const share = (milliseconds) => (100 * milliseconds) / length;
  const bar = (kind, x, width) => svg("rect", { class: kind, x: `${x.toFixed(2)}%`, width: `${width.toFixed(2)}%`, y: 7, height: 9, rx: 2 });

  const row = ({ job, from }) => {
    const x = share(from - start);
    const wait = share(job.wait_seconds * 1000);
    const run = Math.max(share(job.run_seconds * 1000), 0.6);
    const state = outcome(job);
    return h("li", { class: state, "data-key": job.id },
      mark(state),
      h("p", {}, job.vmid && guestLink(job.vmid, job.name), " ", jobLink(job)),
      svg("svg", { class: "bars", "aria-hidden": "true" },
        ticks.map((at) => svg("line", { x1: `${at}%`, x2: `${at}%`, y2: "100%" })),
        bar("queued", x, wait), bar(state, Math.min(x + wait, 100 - run), run)),
      h("span", { class: "took" }, job.state === "failed" ? state : `${duration(job.wait_seconds)} + ${duration(job.run_seconds)}`));
  };
  const label = (at) => svg("text", {
    x: `${at}%`, y: 15, class: at % 100 !== 0 && "inner", "text-anchor": { 0: "start", 100: "end" }[at] ?? "middle",
  }, clock(start + (length * at) / 100));
  const axis = h("li", { class: "axis", "aria-hidden": "true" }, svg("svg", { class: "bars" }, ticks.map(label)), h("span", { class: "took" }, "wait + run"));

  return card("recent", "Recent jobs", legend, h("ol", { class: "timeline" }, spans.map(row), axis),
    h("div", { class: "more small" }, h("span", {}), h("a", { href: address("history") }, "Show the history")));
}
