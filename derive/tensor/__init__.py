"""Between indices and whole arrays, in both directions."""
