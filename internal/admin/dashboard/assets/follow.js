import { api } from "./session.js";

// With the longest pause, this tells within five seconds that pvegate has stopped answering.
const lateAfter = 2500;
const pause = { usual: 1000, hidden: 15000 };

// follow reads a path of the status API again and again, and calls changed whenever there is news.
// What it returns has the last answer, and an error for as long as that answer is out of date.
// A costly path is read less often the longer it takes.
export function follow(path, changed, costly = false) {
  let stopped = false;
  const feed = { answer: null, error: null, late: false, wake() {}, stop() { stopped = true; } };
  const tell = (news) => stopped || changed(Object.assign(feed, news));

  async function run() {
    while (!stopped) {
      const woken = new Promise((resolve) => { feed.wake = resolve; });
      const began = performance.now();
      const watchdog = setTimeout(tell, lateAfter, { late: true });
      const news = await api(path).then((answer) => ({ answer, error: null }), (error) => ({ error }));
      clearTimeout(watchdog);
      tell({ ...news, late: false });
      const rest = Math.max(pause.usual, costly ? 10 * (performance.now() - began) : 0);
      const timer = setTimeout(feed.wake, document.hidden ? Math.max(pause.hidden, rest) : rest);
      await woken;
      clearTimeout(timer);
    }
  }
  run();
  return feed;
}
