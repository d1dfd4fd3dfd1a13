"""Streamlit's settings. They win over any config.toml and variable."""

STREAMLIT = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.level": "warning",
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.baseFontSize": 15,
    "theme.baseRadius": "6px",
    "theme.headingFontSizes": ["1.9rem", "1.35rem", "1.1rem"],
    "theme.headingFontWeights": [650, 600, 600],
    "theme.metricValueFontSize": "1.6rem",
    "theme.paddingTop": "0.75rem",
    "theme.paddingBottom": "3rem",
    "theme.light.primaryColor": "#1f66c1",
    "theme.dark.primaryColor": "#3b82e0",
}
