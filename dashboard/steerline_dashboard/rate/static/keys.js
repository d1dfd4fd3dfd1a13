// Which action a key press stands for.

const ACTIONS = {
  Enter: ["submit"],
  Backspace: ["erase"],
  Escape: ["revert"],
  ArrowUp: ["move", -1],
  ArrowDown: ["move", +1],
  ArrowLeft: ["back"],
  ArrowRight: ["forward"],
  s: ["skip"],
  f: ["openFlag"],
};

// Safari ends a composition before the keydown that ended it, which then has only this code.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export function actionOf(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  const [target] = event.composedPath();
  if (target.matches?.("input, textarea, select, [role=menuitem], [role=menuitemradio]"))
    return undefined;
  const key = keyOf(event);
  // Someone who reached a button with Tab means that button.
  if (key === "Enter" && target.matches?.("a, button, summary")) return undefined;
  return /^\d$/.test(key) ? ["type", key] : ACTIONS[key];
}

// An input method reports "Process" or a full-width character, and some layouts have no digits
// without Shift. The key's place on the keyboard holds for them all.
function keyOf({ key, code }) {
  const plain = key.normalize("NFKC");
  if (/^[a-z\d]$/i.test(plain)) return plain.toLowerCase();
  if (key in ACTIONS) return key;
  const [, character] = code.match(/^(?:Digit|Numpad|Key)(.)$/) ?? [];
  return character?.toLowerCase() ?? code.replace("Numpad", "");
}
