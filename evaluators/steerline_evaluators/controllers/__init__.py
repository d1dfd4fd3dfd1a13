"""Trained controllers: their files, and how a stock model reads a text under one."""
