"""What the gateway serves and works on."""
