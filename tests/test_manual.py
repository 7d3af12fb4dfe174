"""Every link, command and option in the manual exists. test_package.py types the walk-throughs."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
from yt_dlp.options import create_parser

from clipgist.cli.app import app
from tests.manual import PAGES, Terminal, commands_in, tokens
from tools.processes import ROOT

OPTIONS = {
    name: {"--help", *(option for one in command.params for option in one.opts + one.secondary_opts)}
    for name, command in typer.main.get_command(app).commands.items()
}
OPTIONS["fetch"] |= set(create_parser()._long_opt)
# The options of Ray, Docker and vLLM that a page names without their command.
FOREIGN = {
    *("--working-dir", "--build-arg", "--file"),
    *("--tensor-parallel-size", "--quantization", "--cpu-offload-gb", "--gpu-memory-utilization"),
}
OPTION = r"(?<![\w-])--[a-z][\w-]*"


@cache
def anchors(page):
    """Gives the names that GitHub makes of a page's headings."""
    counts = Counter(
        re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
        for opening, title in pairwise(tokens(page))
        if opening.type == "heading_open"
    )
    return {f"{name}-{number}" if number else name for name in counts for number in range(counts[name])}


def links(page):
    """Gives each link and picture that stays in the repository, with its file and its anchor."""
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and not (parts := urlsplit(link)).scheme:
            yield link, (page.parent / unquote(parts.path)).resolve() if parts.path else page, parts.fragment


def broken_links(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and unquote(anchor) not in anchors(target))
    ]


def unknown_in_command(text):
    """Gives the commands and options that clipgist lacks, of those in one line of shell."""
    unquoted = re.sub(r"\"[^\"]*\"|'[^']*'|\s#.*", "", text)
    for name, rest in re.findall(
        r"(?<![\w/.=-])(?<!-n )(?<!--namespace )clipgist ([a-z]+)((?:(?! [|&;]).)*)", unquoted
    ):
        if name not in OPTIONS:
            yield f"clipgist {name}"
        else:
            yield from (f"{name} {one}" for one in re.findall(OPTION, rest) if one not in OPTIONS[name])


def unknown_names(page):
    """Inline code may also be a command without `clipgist`, or options without their command."""
    known = FOREIGN.union(*OPTIONS.values())
    unknown = []
    for token in tokens(page):
        text = token.content
        if token.info == "sh":
            unknown += [name for line in commands_in(text) for name in unknown_in_command(line)]
        elif token.type == "code_inline" and (first := re.match(OPTION, text)):
            unknown += [] if first[0] in known else [first[0]]
        elif token.type == "code_inline":
            is_command = text.split(" ")[0] in OPTIONS and not text.startswith(("serve run", "serve deploy"))
            unknown += unknown_in_command(f"clipgist {text}" if is_command else text)
    return unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_commands_and_options_exist(page):
    assert broken_links(page) + unknown_names(page) == []


def test_the_way_in_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set((ROOT / "docs").glob("*.md")) - {target for _, target, _ in links(index)} <= {index}


def test_no_page_has_a_reader_stop_every_ray_on_the_machine():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if "ray stop" in page.read_text()] == []


def test_mistakes_in_a_page_are_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# What `train` chooses, and why\n"
        "[good](#what-train-chooses-and-why) [bad](page.md#why) ![bad](gone.png) [far](https://a.example/#b)\n"
        "`clipgist trian` `train --ot x` `--seconds 3` `--secnds 3` `pip install --upgrade x`\n"
        "```sh\nray job submit --address x -- clipgist extract a \\\n  --out b --top 3  # --fine\n```\n"
    )
    assert broken_links(page) == ["page.md#why", "gone.png"]
    assert unknown_names(page) == ["clipgist trian", "train --ot", "--secnds", "extract --top"]


def test_a_page_is_typed_in_one_shell_and_must_show_what_is_printed(tmp_path):
    commands = "```sh\nmkdir -p in\ncd in\nexport N=7\necho Found $N clips \\\n  in ${PWD##*/}\n```\n"
    (page := tmp_path / "page.md").write_text(f"{commands}```text\nFound 12 clips in in\n```\n")
    Terminal(tmp_path).follow(page)
    for wrong in ("```text\nFound 7 videos\n```", "```sh\nfalse\n```"):
        page.write_text(commands + wrong)
        with pytest.raises(AssertionError):
            Terminal(tmp_path).follow(page)
