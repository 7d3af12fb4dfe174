"""The comparison's result in a sentence."""

import math

from clipgist.analysis.gaze.agreement import CENTRE, HUMAN, MODEL, SHUFFLED
from clipgist.analysis.gaze.table import FIGURES, Table, summarise
from clipgist.evaluation.metrics import Figures, is_above_zero


def gains(table: Table) -> Figures:
    """Differences taken video by video, so that their intervals allow for the pairing."""
    rows = table.by_video
    return {
        f"{first}_less_{second}": summarise(rows[first] - rows[second], FIGURES, table.seed)
        for first, second in ((MODEL, CENTRE), (HUMAN, SHUFFLED))
        if first in rows
    }


def finding(results: Figures) -> str:
    nss = {name: results[name]["nss"] for name in (MODEL, HUMAN, SHUFFLED, CENTRE) if name in results}
    if not math.isfinite(nss.get(MODEL, math.nan)):
        if not math.isfinite(nss[HUMAN]):
            return f"No two viewers saw the same frames. The centre prior has an NSS of {nss[CENTRE]:.2f}."
        shuffled = f"{nss[SHUFFLED]:.2f} for another video's gaze and " * math.isfinite(nss[SHUFFLED])
        return f"Viewers agree at an NSS of {nss[HUMAN]:.2f}, against {shuffled}{nss[CENTRE]:.2f} for the centre."
    ends, verdict = results["gains"][f"{MODEL}_less_{CENTRE}"]["intervals"]["nss"], "against"
    if ends:
        verdict = "above the" if is_above_zero(ends) else "below the" if ends[1] < 0 else "not clearly unlike the"
    people = f" Viewers agree at {nss[HUMAN]:.2f}." * math.isfinite(nss[HUMAN])
    return f"The model foretells gaze at an NSS of {nss[MODEL]:.2f}, {verdict} {nss[CENTRE]:.2f} of the centre.{people}"
