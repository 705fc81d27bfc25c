"""The command line of a benchmark that has several series to choose from."""

import argparse
from collections.abc import Collection


def parse_with_series(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """The parser's options, and in `series` the names asked for, or all of them."""
    parser.add_argument("series", nargs="*", metavar="SERIES", help=f"{', '.join(names)} (default: all)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.series) - set(names):
        parser.error(f"there is no series {unknown.pop()!r}")
    options.series = options.series or list(names)
    return options
