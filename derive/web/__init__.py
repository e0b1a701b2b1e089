"""The playground: a local page that `derive serve` opens. It needs the `web` extra."""
