"""How often experiments reach the right verdict, and how fast."""
