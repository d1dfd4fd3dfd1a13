// What is in front of the rater, and all that they can do with it.

import { Draft, questionsOf } from "./draft.js";

export class Desk extends EventTarget {
  // The name of a text in words.js, and its arguments.
  hint = null;
  // The number of an item whose judgement the server refused, and the reason.
  refusal = null;

  // The number of an earlier item, while the rater has gone back to it.
  #revisited = null;
  #fetched = new Map();
  #drafts = new Map();
  #placeKey;

  constructor(queue) {
    super();
    this.queue = queue;
    this.questions = questionsOf(queue.about.criteria);
    this.#placeKey = `steerline place ${queue.about.id}`;
    queue.addEventListener("change", () => this.#changed());
    queue.addEventListener("refused", ({ detail }) => {
      this.refusal = detail;
    });
    this.#restore();
    queue.sync();
  }

  // Undefined while there is none to show.
  get item() {
    if (this.queue.failure?.shutsOut) return undefined;
    if (!this.isBack) return this.queue.ahead[0];
    return this.queue.known(this.#revisited) ?? this.#fetched.get(this.#revisited);
  }

  get draft() {
    const { item } = this;
    if (item && !this.#drafts.has(item.number)) this.#drafts.set(item.number, this.#stored(item));
    return item && this.#drafts.get(item.number);
  }

  get isBack() {
    return this.#revisited !== null;
  }

  get earlier() {
    return this.isBack ? this.#revisited - 1 : (this.queue.about.lastNumber ?? 0);
  }

  get isAmended() {
    return Boolean(this.item?.judgement) && !this.draft.equals(this.#stored(this.item));
  }

  // Does one of the actions below. A key that is pressed before an item shows must not rate it.
  act(action, ...details) {
    this.hint = null;
    if (this.item || action === "back" || action === "forward") this[action](...details);
    else if (this.queue.state === "QUEUE_STATE_READY" || this.isBack) this.hint = ["tooSoon"];
    this.#save();
    this.#changed();
  }

  type(digit) {
    if (!this.draft.type(digit)) this.hint = ["noSuchPoint", digit];
  }

  choose(question, value) {
    this.draft.choose(question, value);
  }

  move(step) {
    this.draft.moveTo(this.draft.cursor + step);
  }

  erase() {
    this.draft.erase();
  }

  flag(reason) {
    this.draft.flag = reason;
  }

  submit() {
    const { item, draft } = this;
    if (item.judgement && !this.isAmended) this.#leave(null);
    else if (draft.isComplete) this.#judge({ skipped: false });
    else {
      draft.moveTo(draft.firstUnanswered);
      this.hint = ["unanswered"];
    }
  }

  skip() {
    if (this.item.judgement?.skipped && !this.isAmended) this.#leave(null);
    else this.#judge({ skipped: true });
  }

  // A flag goes with the answers if they are all there, and otherwise with a skip.
  finishFlag() {
    if (this.draft.isComplete) this.submit();
    else if (this.draft.flag.trim()) this.skip();
    else this.hint = ["needsReason"];
  }

  revert() {
    if (this.isAmended) this.#drafts.delete(this.item.number);
  }

  back() {
    if (this.isAmended) this.hint = ["unsavedChange"];
    else if (this.earlier) this.#leave(this.earlier);
  }

  forward() {
    if (this.isAmended) this.hint = ["unsavedChange"];
    else if (this.isBack) {
      this.#leave(this.#revisited < this.queue.about.lastNumber ? this.#revisited + 1 : null);
    }
  }

  #judge(kind) {
    const { item, draft } = this;
    try {
      this.queue.submit(item, draft.judgement(kind));
    } catch (error) {
      this.hint = ["cannotStore", error.message];
      return;
    }
    if (this.refusal?.number === item.number) this.refusal = null;
    this.#drafts.delete(item.number);
    this.#leave(null);
  }

  #leave(revisited) {
    if (this.item?.judgement) this.#drafts.delete(this.item.number);
    this.#visit(revisited);
  }

  async #visit(number) {
    this.#revisited = number;
    if (!this.isBack || this.item) return;
    try {
      this.#fetched.set(number, await this.queue.fetch(number));
    } catch {
      if (this.#revisited !== number) return;
      this.#revisited = null;
      this.hint = ["cannotGoBack"];
    }
    this.#changed();
  }

  #stored(item) {
    return new Draft(this.questions, item.judgement);
  }

  // For each tab, so that a reload shows the same item with the same half-typed answers.
  #save() {
    const place = { revisited: this.#revisited, drafts: [...this.#drafts] };
    sessionStorage.setItem(this.#placeKey, JSON.stringify(place));
  }

  #restore() {
    const { revisited = null, drafts = [] } =
      JSON.parse(sessionStorage.getItem(this.#placeKey)) ?? {};
    for (const [number, saved] of drafts) {
      this.#drafts.set(number, Object.assign(new Draft(this.questions), saved));
    }
    this.#visit(revisited);
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
