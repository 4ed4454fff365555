"""One module for each subcommand, holding a click command of its own name."""
