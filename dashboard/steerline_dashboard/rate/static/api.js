// Calls RatingService, through routes.py.

const PATIENCE_MS = 15_000;
// With these, the rater cannot go on until they sign in or are invited.
const SHUT_OUT = ["UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND"];

export class Failure extends Error {
  constructor({ code = "UNAVAILABLE", message }) {
    super(message);
    this.code = code;
    this.shutsOut = SHUT_OUT.includes(code);
  }
}

export async function call(rpc, request = {}) {
  let response, reply;
  try {
    const options = { method: "POST", body: JSON.stringify(request) };
    response = await fetch(`/rater/${rpc}`, {
      ...options,
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    reply = await response.json();
  } catch (error) {
    throw new Failure({ message: error.message });
  }
  if (!response.ok) throw new Failure(reply);
  return reply;
}
