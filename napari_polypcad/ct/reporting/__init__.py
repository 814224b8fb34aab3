"""A study's findings, and the files that report them."""
