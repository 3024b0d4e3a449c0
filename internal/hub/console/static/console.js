// The pages work without this. It adds copy buttons, local times, and parts that refresh.
"use strict";

function localTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = time.dateTime;
    time.textContent = date.toLocaleString([], "seconds" in time.dataset
      ? { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" }
      : { dateStyle: "medium", timeStyle: "short" });
  }
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

// A part with an id and data-refresh is replaced by the same part of that page, unless it is in use.
// So a button does not turn into another under the pointer.
async function refresh(part) {
  const inUse = () => part.contains(document.activeElement) || part.querySelector("button:hover") || !getSelection().isCollapsed;
  let shown = part.innerHTML;
  // The first comes soon, since a machine reports a change a moment after making it.
  for (let pause = 500; ; pause = 2000) {
    await new Promise((wake) => setTimeout(wake, pause));
    if (document.hidden || inUse()) continue;
    try {
      const response = await fetch(part.dataset.refresh, { redirect: "manual" });
      if (response.type === "opaqueredirect") return location.assign(part.dataset.refresh); // the login has ended
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(part.id);
      if (fresh.innerHTML !== shown && !inUse()) {
        shown = fresh.innerHTML;
        localTimes(fresh);
        part.replaceChildren(...fresh.childNodes);
      }
      part.classList.remove("stale");
    } catch {
      part.classList.add("stale");
    }
  }
}

document.addEventListener("click", ({ target }) => {
  closeMenus(target);
  if (target.matches("[data-copy]")) copy(target);
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.querySelector(".menu[open] summary")?.focus();
  closeMenus(null);
});
// Not scrollIntoView, which would also move the point that Tab starts from.
const tab = document.querySelector("nav [aria-current]");
if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - (innerWidth - tab.offsetWidth) / 2;
document.querySelectorAll("[data-refresh]").forEach(refresh);
localTimes(document); // after each part has noted what the hub sent
