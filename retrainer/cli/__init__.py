"""Commands and terminal output. Heavy imports wait until a command needs them."""
