// The second half of a double click lands on whatever the first half brought up: a choice, the next row's Confirm, or the
// form behind a view that has closed. So after a click in the panel, it counts only where it selects text or turns pages.
const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 24;
const REPEATABLE = ".source dl, .source pre, textarea, input[type=text], input[type=search], .pager";
let press = {};

document.addEventListener("pointerdown", ({ timeStamp: time, clientX: x, clientY: y, pointerType, target }) => {
  const near = time - press.time < DOUBLE_TAP_MS && Math.hypot(x - press.x, y - press.y) < DOUBLE_TAP_PIXELS;
  // Not every browser counts taps as it counts clicks.
  press = { time, x, y, tapsAgain: near && pointerType === "touch", ours: element.contains(target), afterOurs: press.ours };
}, true);

function ignoreSecondClick(event) {
  const second = event.detail > 1 || (event.detail === 1 && press.tapsAgain);
  if (!second || !press.afterOurs || event.target.closest(REPEATABLE)) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const type of ["mousedown", "click"]) document.addEventListener(type, ignoreSecondClick, true);
