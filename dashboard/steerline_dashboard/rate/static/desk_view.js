// Draws a desk. Its parts are made once and updated, so a click or a selection survives a sync.

import { Controls } from "./controls.js";
import { element, message, setText } from "./dom.js";
import { actionOf } from "./keys.js";
import { Rubric } from "./rubric.js";
import { countsOf, explained, inRow, words } from "./words.js";

export class DeskView {
  #desk;
  #rubric;
  #controls;
  #counts = element("span", { class: "counts" });
  #status = element("span", { class: "status" });
  #progress = element("progress", { "aria-hidden": "true" });
  #refusal = element("p", { class: "notice error", role: "alert" });
  #material = element("div", { class: "material" });
  #waiting = element("div", { role: "status" });
  #work;
  #shown = {};

  constructor(desk) {
    const { instructions } = desk.queue.about;
    this.#desk = desk;
    this.root = element("div", { class: "desk", tabindex: -1 });
    this.#rubric = new Rubric(desk);
    this.#controls = new Controls(desk, this.root);
    this.#work = element("div", { class: "work" }, this.#material, this.#rubric.root);
    const told = [element("summary", {}, words().instructions), literal(instructions ?? "")];
    this.root.append(
      element("div", { class: "tally" }, this.#counts, this.#status),
      this.#progress,
      instructions ? element("details", { open: "" }, told) : "",
      this.#refusal,
      this.#work,
      this.#waiting,
      this.#controls.root,
    );
  }

  press(event) {
    // If something else took the focus, the rest of a reason must not be read as commands.
    if (this.#controls.isFlagging && !event.composedPath().includes(this.root)) {
      event.stopPropagation();
      return this.#controls.openFlag();
    }
    const [action, ...details] = actionOf(event) ?? [];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    // A key that is held down must not run through the items.
    if (event.repeat) return;
    this.root.focus({ preventScroll: true });
    if (action === "openFlag") return this.#controls.openFlag();
    const before = this.#desk.draft;
    this.#desk.act(action, ...details);
    if (before && before === this.#desk.draft) this.#rubric.reveal(before.cursor);
  }

  update() {
    const { item, draft, questions, refusal } = this.#desk;
    this.#updateTally();
    this.#refusal.hidden = !refusal;
    setText(this.#refusal, refusal ? words().refused(refusal.number, refusal.reason) : "");
    this.#work.hidden = !item;
    this.#waiting.hidden = Boolean(item);
    if (item?.number !== this.#shown.number) this.#showItem(item);
    if (item) {
      this.#rubric.update(draft);
      this.#material.dataset.side = questions[draft.cursor].side;
    } else {
      this.#showWhyNone();
    }
    this.#controls.update();
  }

  #updateTally() {
    const { about, failure, outbox } = this.#desk.queue;
    const [say, unsent] = [words(), outbox.entries().length];
    const done = about.ratedCount + about.skippedCount;
    setText(this.#counts, countsOf(about));
    Object.assign(this.#progress, { max: done + about.remainingCount || 1, value: done });
    const state = failure ? "offline" : unsent ? "saving" : "saved";
    this.#status.dataset.state = state;
    const trouble = inRow(!failure?.shutsOut && say.offline, unsent && say.unsent(unsent));
    setText(this.#status, failure ? trouble : say[state]);
  }

  #showItem(item) {
    this.#shown = { number: item?.number };
    this.#controls.closeFlag();
    this.#material.replaceChildren(...(item ? materialOf(item) : []));
    this.root.scrollIntoView({ block: "start" });
  }

  #showWhyNone() {
    const { queue, isBack } = this.#desk;
    const { loading, finished, held } = words();
    const ends = { QUEUE_STATE_FINISHED: finished, QUEUE_STATE_HELD_BY_OTHERS: held };
    const why = queue.failure
      ? explained(queue.failure)
      : (!isBack && ends[queue.state]) || loading;
    if (why !== this.#shown.why) this.#waiting.replaceChildren(message(why));
    this.#shown.why = why;
  }
}

function literal(text) {
  return element("p", { class: "literal", dir: "auto" }, text);
}

function materialOf({ number, material, judgement }) {
  const say = words();
  const part = (kind, title, body) =>
    element("section", { class: kind }, element("h3", {}, title), body);
  const given = ["source", "prompt", "targetLabel"].filter((name) => material[name]);
  const texts = material.texts.map((text, at) => {
    const side = material.texts.length > 1 ? "ab"[at] : "";
    const body = text ? literal(text) : element("p", { class: "muted" }, say.emptyText);
    return part(`text ${side}`, say.text(side.toUpperCase()), body);
  });
  const earlier = judgement?.skipped ? say.wasSkipped : say.wasRated;
  return [
    element("h2", { "aria-live": "polite" }, say.item(number)),
    judgement ? element("p", { class: "notice" }, earlier) : "",
    ...given.map((name) => part(name, say[name], literal(material[name]))),
    element("div", { class: "texts" }, texts),
  ];
}
