"""`python -m kmeans_fast` is the kmeans-fast command."""

from kmeans_fast._cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
