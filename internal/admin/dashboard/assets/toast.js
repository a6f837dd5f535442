// The message that tells how a change is going, or how it went.

import { byId, h, patch } from "./dom.js";

const showFor = 10000;

let timer;

// toast shows a message, or with none hides the last. One that stays must be closed, or replaced by the next.
// It is a popover, because only that can lie above an open dialog. Of the two, the one shown last does.
export function toast(message = null, { stays = false } = {}) {
  const box = byId("toast");
  clearTimeout(timer);
  if (box.contains(document.activeElement)) byId("page").focus({ preventScroll: true });
  box.togglePopover(false);
  patch(box);
  if (!message) return;
  box.showPopover();
  patch(box, h("div", {}, message), h("button", { class: "quiet" }, "Close"));
  if (!stays) timer = setTimeout(toast, showFor);
}

byId("toast").addEventListener("click", ({ target }) => {
  if (target.closest("a, button")) toast();
});
