"""The dashboard: Streamlit pages that are a client of the gateway, and nothing else."""
