// The rubric, which is also the form: a card for each criterion, and a row for each point.

import { button, element } from "./dom.js";
import { codesOf, isPreference } from "./draft.js";
import { translated } from "./words.js";

export class Rubric {
  // For each question: its card, its column's title, and its buttons by value.
  #parts = [];
  #desk;

  constructor(desk) {
    this.#desk = desk;
    const cards = desk.queue.about.criteria.map((criterion) => this.#card(criterion));
    this.root = element("div", { class: "rubric" }, cards);
  }

  update({ cursor, values }) {
    const active = this.#parts[cursor];
    this.#parts.forEach(({ card, title, buttons }, at) => {
      card.classList.toggle("active", card === active.card);
      title.classList.toggle("active", at === cursor);
      for (const [value, each] of buttons) {
        each.ariaPressed = String(value === values[at]);
        each.classList.toggle("active", at === cursor);
      }
    });
  }

  reveal(question) {
    this.#parts[question].card.scrollIntoView({ block: "nearest" });
  }

  #card(criterion) {
    const question = translated(criterion.question);
    const card = element("section", { class: "card", role: "group", "aria-label": criterion.name });
    const columns = [...this.#desk.questions.entries()]
      .filter(([, each]) => each.criterion === criterion)
      .map(([at, { side }]) => {
        const title = element("span", {}, side.toUpperCase());
        this.#parts[at] = { card, title, buttons: new Map() };
        return at;
      });
    const codes = codesOf(criterion);
    const rows = criterion.points.map((point, at) =>
      this.#row(criterion, point, codes[at], columns),
    );
    const titles = columns.map((at) => this.#parts[at].title);
    const isBare = rows.every((row) => !row.querySelector(".meaning").textContent);
    card.append(
      element("h2", {}, question),
      columns.length > 1 ? element("div", { class: "sides" }, titles) : "",
      element("div", { class: isBare && columns.length === 1 ? "points bare" : "points" }, rows),
    );
    return card;
  }

  #row(criterion, { value, description }, code, columns) {
    const meaning = translated(description);
    const name = value === code || (isPreference(criterion) && meaning) ? "" : value;
    const choose = (at) => () => this.#desk.act("choose", at, value);
    const buttons = columns.map((at) => {
      const label = [this.#parts[at].title.textContent, value, meaning].filter(Boolean).join(" ");
      const made = button({ class: "key", "aria-label": label, onclick: choose(at) }, code);
      this.#parts[at].buttons.set(value, made);
      return made;
    });
    // With one text, the whole row is the target.
    const target = columns.length === 1 ? { onclick: choose(columns[0]), "data-target": "" } : {};
    const words = element("span", { class: "meaning", dir: "auto", ...target });
    words.append(name && element("b", {}, name), meaning);
    return element("div", { class: "point" }, buttons, words);
  }
}
