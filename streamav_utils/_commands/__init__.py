"""One module per `streamav` command, each with `add_arguments(parser)` and `run(args) -> exit code`."""
