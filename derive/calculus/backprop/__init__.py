"""Derivatives that are taken one definition at a time, so that their size is linear in depth."""
