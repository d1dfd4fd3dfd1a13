// When its own socket drops, Streamlit opens a dialog over the page. Rating needs no socket.

// Hidden from the start, since one that shows would take the focus from a reason being typed.
const hiding = new CSSStyleSheet();
hiding.replaceSync(".stDialog { display: none !important; }");

export function closeConnectionDialogs(signal) {
  const close = () => document.querySelector(".stDialog [aria-label=Close]")?.click();
  const observer = new MutationObserver(close);
  observer.observe(document.body, { childList: true, subtree: true });
  document.adoptedStyleSheets.push(hiding);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== hiding);
  });
}
