// The <steerline-rate> element: a rater's studies, or the desk of the one that the URL names.

import { Failure, call } from "./api.js";
import { Desk } from "./desk.js";
import { DeskView } from "./desk_view.js";
import { closeConnectionDialogs } from "./dialogs.js";
import { button, element, message } from "./dom.js";
import { Outbox } from "./outbox.js";
import { Queue, RETRY_MS } from "./queue.js";
import { LANGUAGES, countsOf, explained, inRow, language, setLanguage, words } from "./words.js";

const sheet = new CSSStyleSheet();
sheet.replaceSync(await (await fetch(new URL("rate.css", import.meta.url))).text());

class Rate extends HTMLElement {
  #mounted;
  // The rater's name, and one of `desk`, `queues` and `failure`.
  #found;
  #view;

  constructor() {
    super();
    this.attachShadow({ mode: "open" }).adoptedStyleSheets = [sheet];
  }

  connectedCallback() {
    this.#mounted = new AbortController();
    const { signal } = this.#mounted;
    addEventListener("keydown", (event) => this.#view?.press(event), { capture: true, signal });
    addEventListener("online", () => this.#found?.desk?.queue.sync(), { signal });
    addEventListener("beforeunload", (event) => this.#warnOfUnsent(event), { signal });
    closeConnectionDialogs(signal);
    this.#load(signal);
  }

  disconnectedCallback() {
    this.#mounted.abort();
    this.#found?.desk?.queue.close();
  }

  async #load(signal) {
    const study = new URLSearchParams(location.search).get("study");
    const asked = study ? call("GetQueue", { study }) : call("ListQueues");
    const [identity, reply] = await Promise.allSettled([call("GetIdentity"), asked]);
    if (signal.aborted) return;
    const failure = reply.reason;
    if (failure && !(failure instanceof Failure)) throw failure;
    if (failure && !failure.shutsOut) setTimeout(() => this.#load(signal), RETRY_MS);
    const desk = reply.value && study ? new Desk(new Queue(reply.value)) : undefined;
    desk?.addEventListener("change", () => this.#view?.update());
    this.#found = {
      rater: identity.value?.owner,
      failure,
      desk,
      queues: reply.value?.queues ?? [],
    };
    this.#draw();
  }

  #draw() {
    const { desk, failure, queues } = this.#found;
    this.lang = language();
    this.#view = desk && new DeskView(desk);
    const body = this.#view?.root ?? (failure ? message(explained(failure)) : listOf(queues));
    this.shadowRoot.replaceChildren(this.#header(), body);
    this.#view?.update();
    this.#view?.root.focus({ preventScroll: true });
  }

  #header() {
    const { desk, rater, failure } = this.#found;
    const [say, about] = [words(), desk?.queue.about];
    const languages = Object.entries(LANGUAGES).map(([code, { name }]) => {
      const onclick = () => {
        setLanguage(code);
        this.#draw();
      };
      return button({ lang: code, "aria-pressed": code === language(), onclick }, name);
    });
    const signOut = { method: "post", action: "/sign-out?rater" };
    return element(
      "header",
      {},
      element("h1", {}, about?.study ?? say.studies, about?.simulated && simulated()),
      rater && (desk || failure) && element("a", { href: "/rate" }, say.allStudies),
      rater &&
        element("form", signOut, element("span", {}, rater), element("button", {}, say.signOut)),
      element("div", { class: "languages" }, languages),
    );
  }

  // They are safe in this browser, but nobody else has them until it comes back here.
  #warnOfUnsent(event) {
    const queue = this.#found?.desk?.queue;
    if (queue?.failure && queue.outbox.entries().length) event.preventDefault();
  }
}

function simulated() {
  return element("span", { class: "badge" }, words().simulated);
}

function listOf(queues) {
  if (!queues.length) return message(words().noStudies);
  const links = queues.map((queue) => {
    const unsent = new Outbox(queue.id).entries().length;
    return element(
      "a",
      { class: "card", href: `/rate?${new URLSearchParams({ study: queue.study })}` },
      element("h2", {}, queue.study, queue.simulated && simulated()),
      element("span", { class: "muted" }, inRow(countsOf(queue), unsent && words().unsent(unsent))),
    );
  });
  return element("nav", {}, links);
}

customElements.define("steerline-rate", Rate);
