import { api, serves } from "./session.js";

// With the longest pause, this tells within five seconds that pvegate has stopped answering.
const lateAfter = 2500;
// Before that, we find out whether it is pvegate itself that is silent.
const probeAfter = 1500;
const pause = { usual: 1000, hidden: 15000 };

// follow reads a path of the status API again and again, and calls changed whenever there is news.
// What it returns has the last answer, and an error for as long as that answer is out of date.
// While an answer is overdue, late says why. A costly path is read less often the longer it takes.
export function follow(path, changed, costly = false) {
  let stopped = false;
  const feed = { answer: null, error: null, late: null, wake() {}, stop() { stopped = true; } };
  const tell = (news) => stopped || changed(Object.assign(feed, news));

  async function run() {
    while (!stopped) {
      const woken = new Promise((resolve) => { feed.wake = resolve; });
      const began = performance.now();
      let why = "pvegate does not answer";
      const probe = setTimeout(async () => { if (await serves()) why = "pvegate runs, but is waiting for Proxmox or for its store"; }, probeAfter);
      const watchdog = setTimeout(() => tell({ late: why }), lateAfter);
      const news = await api(path).then((answer) => ({ answer, error: null }), (error) => ({ error }));
      clearTimeout(probe);
      clearTimeout(watchdog);
      tell({ ...news, late: null });
      const rest = Math.max(pause.usual, costly ? 10 * (performance.now() - began) : 0);
      const timer = setTimeout(feed.wake, document.hidden ? Math.max(pause.hidden, rest) : rest);
      await woken;
      clearTimeout(timer);
    }
  }
  run();
  return feed;
}
