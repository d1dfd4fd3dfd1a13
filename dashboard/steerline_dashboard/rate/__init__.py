"""The raters' page. It runs in the browser, so that no key press waits for a server."""
