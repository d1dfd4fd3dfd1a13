// The questions of a study, and the answers to them that are being typed.

export const isPreference = (criterion) => criterion.kind === "CRITERION_KIND_PREFERENCE";

// What to type for each point: a scale's own whole numbers, or else its place in the list.
export function codesOf({ kind, points }) {
  const values = points.map((point) => point.value);
  const areOwn = kind === "CRITERION_KIND_SCALE" && values.every((value) => /^\d+$/.test(value));
  return areOwn ? values : values.map((_, at) => String(at + 1));
}

export function questionsOf(criteria) {
  const sides = criteria.some(isPreference) ? ["a", "b"] : [""];
  return criteria.flatMap((criterion) =>
    (isPreference(criterion) ? [""] : sides).map((side) => ({ criterion, side })),
  );
}

export class Draft {
  // The question that a digit answers.
  cursor = 0;
  #questions;
  // The start of a code of several digits.
  #typed = "";

  constructor(questions, { answers = [], flag = "" } = {}) {
    this.#questions = questions;
    this.flag = flag;
    this.values = questions.map(({ criterion, side }) => {
      const isOurs = (answer) =>
        answer.criterion === criterion.name && (answer.side ?? "") === side;
      return answers.find(isOurs)?.value ?? null;
    });
  }

  get firstUnanswered() {
    return this.values.indexOf(null);
  }

  get isComplete() {
    return this.firstUnanswered < 0;
  }

  equals(other) {
    const areAlike = this.values.every((value, at) => value === other.values[at]);
    return areAlike && this.flag.trim() === other.flag.trim();
  }

  // Returns whether the digit stands for a point.
  type(digit) {
    const { criterion } = this.#questions[this.cursor];
    const [codes, typed] = [codesOf(criterion), this.#typed + digit];
    const canGrow = codes.some((code) => code !== typed && code.startsWith(typed));
    const point = criterion.points[codes.indexOf(typed)];
    if (canGrow) {
      this.values[this.cursor] = point?.value ?? null;
      this.#typed = typed;
    } else if (point) {
      this.choose(this.cursor, point.value);
    } else if (this.#typed) {
      // From 1 to 10, a 1 and then a 4 are two answers.
      this.moveTo(this.cursor + (this.values[this.cursor] === null ? 0 : 1));
      return this.type(digit);
    }
    return canGrow || Boolean(point);
  }

  choose(question, value) {
    this.values[question] = value;
    this.moveTo(question + 1);
  }

  erase() {
    this.moveTo(this.cursor - (this.values[this.cursor] === null ? 1 : 0));
    this.values[this.cursor] = null;
  }

  moveTo(question) {
    this.cursor = Math.min(Math.max(question, 0), this.#questions.length - 1);
    this.#typed = "";
  }

  judgement({ skipped }) {
    const answers = this.#questions.map(({ criterion, side }, at) => ({
      criterion: criterion.name,
      side,
      value: this.values[at],
    }));
    return { ...(skipped ? { skipped } : { answers }), flag: this.flag.trim().toWellFormed() };
  }
}
