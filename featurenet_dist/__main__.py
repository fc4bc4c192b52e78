"""`python -m featurenet_dist` is the `featurenet` command."""

from featurenet_dist.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
