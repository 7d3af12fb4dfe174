"""Implements the `clipgist study` command."""

from typing import Any

from clipgist.cli.options import options_from
from clipgist.cli.output import say, show, warn
from clipgist.settings.study import StudySettings


@options_from(StudySettings)
def study(**settings: Any) -> None:
    """Run the replay study on a labelled store, and write its report."""
    from clipgist.reports import study as reporting
    from clipgist.reports.bundle import REPORT

    chosen = StudySettings.load(**settings)
    results = reporting.study(**chosen.model_dump(exclude_unset=True), force=chosen.force)
    say(results["finding"])
    split = results["corpus"]["split"]
    show({"Grouped": results["corpus"]["grouped"]["statement"], "Split": split["statement"] if split else ""})
    warn(results["warnings"])
    show({"Report": f"{chosen.out.rstrip('/')}/{REPORT}"})
