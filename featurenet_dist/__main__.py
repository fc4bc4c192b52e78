"""`python -m featurenet_dist` is the `featurenet` command."""

from featurenet_dist.cli.main import program

if __name__ == "__main__":
    raise SystemExit(program())
