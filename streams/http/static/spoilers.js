// Turns each `.spoiler`, also one that is added later, into a button that reveals it.
(() => {
  const label = document.currentScript?.dataset.label ?? "Spoiler. Activate to reveal it.";

  function prepare() {
    for (const mask of document.querySelectorAll(".spoiler:not([data-spoiler-state])")) {
      const content = document.createElement("span");
      content.append(...mask.childNodes);
      mask.append(content);
      mask.tabIndex = 0;
      mask.dataset.spoilerState = "hidden";
      mask.setAttribute("role", "button");
      mask.setAttribute("aria-label", label);
    }
  }

  function reveal(event) {
    const mask = event.target.closest?.('.spoiler[data-spoiler-state="hidden"]');
    if (!mask || (event.type === "keydown" && event.key !== "Enter" && event.key !== " ")) return;
    // The first click reveals, and does not follow a link around the mask.
    event.preventDefault();
    mask.dataset.spoilerState = "shown";
    mask.tabIndex = -1;
    mask.removeAttribute("role");
    mask.removeAttribute("aria-label");
  }

  function start() {
    prepare();
    new MutationObserver(prepare).observe(document.body, { childList: true, subtree: true });
  }

  document.addEventListener("click", reveal);
  document.addEventListener("keydown", reveal);
  // While the page loads, a mask may have only half of its text.
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
})();
