// Polls the server for the HTML of each `data-panel` element. The server escapes all text.

const REQUEST_TIMEOUT_MS = 30_000;
const connectionAlert = document.querySelector("#connection");
const pauseCheckbox = document.querySelector("#pause");
const dialog = document.querySelector("dialog");
let isPointerDown = false;

class Panel {
  constructor(element) {
    this.element = element;
    this.form = document.forms[element.dataset.form];
    this.parameters = {};
    this.currentHtml = null;
    this.latestRequestId = 0;
    this.form?.addEventListener("input", () => this.setParameters({}));
    this.form?.addEventListener("submit", (event) => event.preventDefault());
    element.addEventListener("click", ({ target }) => {
      const offset = target.closest("[data-offset]")?.dataset.offset;
      if (offset) this.setParameters({ offset });
    });
  }

  // Replaces the query parameters that are sent in addition to the form's fields, and reloads.
  setParameters(parameters) {
    this.parameters = parameters;
    return this.load({ force: true });
  }

  async poll() {
    const isVisible = !document.hidden && this.element.checkVisibility();
    if (isVisible && !pauseCheckbox.checked) await this.load({ force: false });
    setTimeout(() => this.poll(), this.element.dataset.refreshSeconds * 1000);
  }

  // With `force`, the content is replaced even while the user is interacting with it.
  async load({ force }) {
    const requestId = ++this.latestRequestId;
    const fields = this.form ? [...new FormData(this.form)] : [];
    const query = new URLSearchParams([...fields, ...Object.entries(this.parameters)]);
    try {
      const response = await fetch(`panels/${this.element.dataset.panel}?${query}`, {
        signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      });
      if (!response.ok) throw new Error(response.statusText);
      const html = await response.text();
      this.element.classList.remove("stale");
      const isUpdate = requestId === this.latestRequestId && html !== this.currentHtml;
      if (isUpdate && (force || !this.isUserInteracting())) this.setContent(html);
    } catch {
      this.element.classList.add("stale");
    }
    const staleElements = [...document.querySelectorAll(".stale")];
    connectionAlert.hidden = !staleElements.some((element) => element.checkVisibility());
  }

  // Replacing the content would cancel a click in progress or clear a text selection.
  isUserInteracting() {
    const selection = getSelection();
    return isPointerDown || (!selection.isCollapsed && this.element.contains(selection.anchorNode));
  }

  // Preserves the focus and the horizontal scroll positions.
  setContent(html) {
    const focusedId = this.element.contains(document.activeElement) && document.activeElement.id;
    const getScrollers = () => [...this.element.querySelectorAll(".scroll")];
    const scrollOffsets = getScrollers().map((scroller) => scroller.scrollLeft);
    this.element.innerHTML = this.currentHtml = html;
    getScrollers().forEach((scroller, index) => scroller.scrollTo(scrollOffsets[index], 0));
    if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
  }
}

const panels = [...document.querySelectorAll("[data-panel]")].map((element) => new Panel(element));
const dialogPanel = panels.find((panel) => dialog.contains(panel.element));
panels.forEach((panel) => panel.poll());

addEventListener("pointerdown", () => (isPointerDown = true));
for (const eventType of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(eventType, () => (isPointerDown = false));
}

addEventListener("click", ({ target }) => {
  const id = target.closest("[data-signal]")?.dataset.signal;
  if (id) {
    dialogPanel.setContent("");
    dialogPanel.setParameters({ id });
    dialog.showModal();
  } else if (target === dialog || target.id === "close") {
    dialog.close();
  }
});
