// Judgements that the server has not yet acknowledged. They outlive the page and the browser.

export class Outbox {
  #prefix;

  constructor(queueId) {
    this.#prefix = `steerline outbox ${queueId} `;
  }

  // Each has a key of its own, so that two tabs never write over each other.
  add(request) {
    const turn = (this.entries().at(-1)?.turn ?? 0) + 1;
    const entry = { turn, request, madeAt: Date.now() };
    localStorage.setItem(this.#prefix + Math.random(), JSON.stringify(entry));
  }

  remove(entry) {
    localStorage.removeItem(entry.key);
  }

  // The oldest first.
  entries() {
    return Object.entries(localStorage)
      .filter(([key]) => key.startsWith(this.#prefix))
      .map(([key, text]) => ({ key, ...JSON.parse(text) }))
      .sort((one, other) => one.turn - other.turn);
  }

  has(number) {
    return this.entries().some((entry) => entry.request.number === number);
  }
}
