"""Losses and their derivatives. Each module here is generated from the .loss file beside it."""
