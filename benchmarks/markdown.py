"""Prints a benchmark's table in Markdown, a row at a time, so that a later failure loses none."""


def header(*titles: str) -> None:
    row(*titles)
    print("|" + "---|" * len(titles), flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
