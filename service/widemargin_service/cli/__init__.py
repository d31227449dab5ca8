"""The widemargin command, one file per subcommand."""
