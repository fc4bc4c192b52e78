"""The `featurenet` command. Each subcommand's module imports heavy libraries only inside `run`."""
