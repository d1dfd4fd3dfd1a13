// A rater's queue, as the browser knows it. It answers at once, and catches the server up behind.

import { Failure, call } from "./api.js";
import { Outbox } from "./outbox.js";

const ITEMS_AHEAD = 10;
export const RETRY_MS = 2000;
const RECOUNT_MS = 15_000;
// Sending such a judgement again would never help, and would hold up those behind it.
const REFUSED = ["INVALID_ARGUMENT", "FAILED_PRECONDITION"];

export class Queue extends EventTarget {
  // The leased items that have no judgement. The first is the one to rate.
  ahead = [];
  state = "QUEUE_STATE_READY";
  // Why the last attempt to reach the server failed, if it did.
  failure = null;

  #judged = new Map();
  #submissions = 0;
  #countedAt = -Infinity;
  #isSyncing = false;
  #isBehind = false;
  #isClosed = false;
  #timer;

  // `about` is a Queue message.
  constructor(about) {
    super();
    this.about = about;
    this.outbox = new Outbox(about.id);
    if (!this.outbox.entries().length) this.#countedAt = performance.now();
  }

  submit(item, judgement) {
    const { number, revision = 0 } = item;
    this.outbox.add({ number, revision, judgement });
    this.#submissions += 1;
    this.#count(item.judgement, -1);
    this.#count(judgement, +1);
    this.#remember({ ...item, judgement, revision: revision + 1 });
    this.ahead = this.ahead.filter((each) => each.number !== number);
    this.sync();
  }

  known(number) {
    return this.#judged.get(number);
  }

  fetch(number) {
    return this.#call("GetAssignment", { number });
  }

  async sync() {
    this.#isBehind = true;
    if (this.#isSyncing) return;
    this.#isSyncing = true;
    clearTimeout(this.#timer);
    try {
      while (this.#isBehind) {
        this.#isBehind = false;
        for (const entry of this.outbox.entries()) await this.#send(entry);
        await this.#lease();
        this.failure = null;
        this.#changed();
        await this.#recount();
      }
      if (this.state === "QUEUE_STATE_HELD_BY_OTHERS") this.#syncSoon();
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.failure = error;
      this.#syncSoon();
    } finally {
      this.#isSyncing = false;
      this.#changed();
    }
  }

  // What is in the outbox is still sent.
  close() {
    this.#isClosed = true;
  }

  async #send(entry) {
    const { number } = entry.request;
    const delaySeconds = Math.max(0, Date.now() - entry.madeAt) / 1000;
    try {
      const stored = await this.#store({ ...entry.request, delaySeconds });
      this.outbox.remove(entry);
      if (!this.outbox.has(number)) this.#remember(stored);
    } catch (error) {
      if (!REFUSED.includes(error.code)) throw error;
      this.outbox.remove(entry);
      this.#judged.delete(number);
      this.#countedAt = -Infinity;
      this.dispatchEvent(new CustomEvent("refused", { detail: { number, reason: error.message } }));
    }
  }

  async #store(request) {
    try {
      return await this.#call("SubmitRating", request);
    } catch (error) {
      if (error.code !== "ABORTED") throw error;
      // It was judged in another tab. This judgement amends that one, which stays in the history.
      const { revision } = await this.fetch(request.number);
      this.#countedAt = -Infinity;
      return this.#call("SubmitRating", { ...request, revision });
    }
  }

  async #lease() {
    if (this.#isClosed) return;
    const { assignments = [], state } = await this.#call("LeaseItems", { count: ITEMS_AHEAD });
    // The item on screen stays, even if its lease has gone to another rater.
    const shown = this.ahead.slice(0, 1);
    const isNew = ({ number }) => number !== shown[0]?.number && !this.#judged.has(number);
    this.ahead = [...shown, ...assignments.filter(isNew)];
    this.state = state;
  }

  // Other raters take items too, and only the server knows the pace.
  async #recount() {
    const isDue = !this.ahead.length || performance.now() - this.#countedAt > RECOUNT_MS;
    if (this.#isBehind || !isDue) return;
    const submissions = this.#submissions;
    const about = await this.#call("GetQueue");
    if (submissions !== this.#submissions) return;
    this.about = about;
    this.#countedAt = performance.now();
  }

  #remember(item) {
    this.#judged.set(item.number, item);
    this.about.lastNumber = Math.max(this.about.lastNumber ?? 0, item.number);
  }

  #count(judgement, change) {
    const counter = !judgement
      ? "remainingCount"
      : judgement.skipped
        ? "skippedCount"
        : "ratedCount";
    this.about[counter] = Math.max(0, this.about[counter] + change);
  }

  #call(rpc, request = {}) {
    return call(rpc, { study: this.about.study, queueId: this.about.id, ...request });
  }

  #syncSoon() {
    const isWanted = !this.#isClosed || this.outbox.entries().length;
    if (isWanted) this.#timer = setTimeout(() => this.sync(), RETRY_MS);
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
