// Follows a link to another view without loading the page again. Streamlit watches the history.
document.onclick = (event) => {
  const link = event.target.closest("a[data-view]");
  const isPlain = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey);
  if (link && isPlain) {
    event.preventDefault();
    history.pushState(null, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
  }
};
