"""Catalogues: what each arm suggests for any item, and which arm shoppers click on."""
