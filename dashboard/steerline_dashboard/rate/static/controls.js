// The bar under an item: its buttons, the flag's reason, and what the last key did.

import { button, element, setText } from "./dom.js";
import { isComposing } from "./keys.js";
import { words } from "./words.js";

const MOST_FLAG_CHARACTERS = 2000;

export class Controls {
  isFlagging = false;

  #desk;
  #buttons = {};
  #note = element("p", { class: "note", role: "status" });
  #reason;
  #flagRow;
  #rest;

  // `rest` takes the focus when the flag's reason gives it up.
  constructor(desk, rest) {
    this.#desk = desk;
    this.#rest = rest;
    this.#reason = element("input", {
      "aria-label": words().flagReason,
      placeholder: words().flagReason,
      maxlength: MOST_FLAG_CHARACTERS,
      oninput: () => desk.act("flag", this.#reason.value),
      onfocus: () => this.update(),
      onblur: () => this.update(),
      onkeydown: (event) => this.#keyInReason(event),
    });
    this.#flagRow = element(
      "div",
      { class: "flag" },
      this.#reason,
      this.#button("finishFlag", "Enter"),
    );
    const buttons = element(
      "div",
      { class: "buttons" },
      this.#button("back", "←"),
      this.#button("forward", "→"),
      // The second click of a double click would skip an item that nobody has read.
      this.#button("skip", "S", ({ detail }) => detail < 2 && desk.act("skip")),
      this.#button("flag", "F", () => this.openFlag()),
      this.#note,
      this.#button("revert", "Esc"),
      this.#button("submit", "Enter"),
    );
    this.root = element("footer", {}, this.#flagRow, buttons);
  }

  openFlag() {
    if (!this.#desk.item) return;
    this.isFlagging = true;
    this.update();
    this.#reason.focus();
  }

  closeFlag() {
    this.isFlagging = false;
    if (this.#reason.matches(":focus")) this.#rest.focus({ preventScroll: true });
  }

  update() {
    const { item, draft, hint, isBack, isAmended, earlier } = this.#desk;
    const say = words();
    const main = !item?.judgement ? say.submit : isAmended ? say.amend : say.resume;
    this.#set("back", say.back, { disabled: !earlier });
    this.#set("forward", say.forward, { hidden: !isBack || isAmended });
    this.#set("skip", say.skip, { hidden: !item });
    this.#set("flag", say.flag, { hidden: !item });
    this.#set("revert", say.revert, { hidden: !isAmended });
    this.#set("submit", main, { hidden: !item });
    this.#set("finishFlag", draft?.isComplete ? say.flagAndSubmit : say.flagAndSkip, {});
    this.#buttons.submit.classList.toggle("ready", Boolean(draft?.isComplete || item?.judgement));

    this.#flagRow.hidden = !(item && (this.isFlagging || draft.flag));
    if (item && this.#reason.value !== draft.flag) this.#reason.value = draft.flag;

    const [name, ...details] = hint ?? [];
    const hinted = details.length ? say[name](...details) : say[name];
    this.#note.classList.toggle("hint", Boolean(hint));
    const keys = this.#reason.matches(":focus") ? say.flagKeys : say.keys;
    setText(this.#note, hinted ?? (item ? keys : ""));
  }

  #keyInReason(event) {
    // Enter and Escape belong to an input method while it composes.
    if (isComposing(event) || event.repeat) return;
    if (event.key === "Enter") this.#desk.act("finishFlag");
    if (event.key === "Escape") this.closeFlag();
  }

  #button(action, key, onclick = () => this.#desk.act(action)) {
    const cap = element("kbd", { "aria-hidden": "true" }, key);
    this.#buttons[action] = button({ class: action, onclick }, element("span"), cap);
    return this.#buttons[action];
  }

  #set(action, label, properties) {
    setText(Object.assign(this.#buttons[action], properties).firstChild, label);
  }
}
