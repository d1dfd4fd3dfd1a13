"""Makes runs and reads them."""
