import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");

export const plural = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;

export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

export function duration(seconds) {
  if (seconds < 9.95) return `${Math.max(seconds, 0).toFixed(1)}\u00a0s`;
  if (seconds < 99.5) return `${Math.round(seconds)}\u00a0s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 100) return `${minutes}\u00a0min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)}\u00a0h` : `${Math.round(minutes / 1440)}\u00a0days`;
}

// about words a forecast, which has no fractions.
export const about = (seconds) => `~${seconds < 9.95 ? `${Math.ceil(seconds)}\u00a0s` : duration(seconds)}`;

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const date = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// These calls' own names read badly.
const callNames = {
  config: "config change", cloudinit: "cloud-init update", template: "conversion to template", resize: "disk resize",
  migrate: "migration", "remote-migrate": "migration to another cluster", incoming: "migration from another cluster",
  "move-disk": "disk move", "move-volume": "volume move", "delete-snapshot": "snapshot deletion", "snapshot-config": "snapshot edit",
  "volume-allocate": "volume allocation", "volume-delete": "volume deletion",
};

// call says what a job does: "qemu-clone" of 9000 is "clone of 9000".
export function call(job) {
  if (job.call === "other") return `${job.method} ${job.path}`;
  const name = job.call.replace(/^(qemu|lxc)-/, "");
  return (job.call.startsWith("lxc-") ? "container " : "") + (callNames[name] ?? name.replaceAll("-", " ")) + (job.source ? ` of ${job.source}` : "");
}

export const guest = (job) => [job.vmid, job.name].filter(Boolean).join(" ") || (job.id ?? job.job);

// outcome is one word for how a job stands, or how it ended.
export function outcome(job) {
  if (!job.ended) return job.state === "queued" ? "queued" : "running";
  return job.cause === "cancelled" ? "cancelled" : job.outcome ?? job.state;
}

// prose sets what stands between backticks as code.
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
