"""Findings: the suspicions for which a fix was tried and found to help."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel, Field

from app.diagnostics.suspicions import Figures, Suspicion

_CHANCE = 0.015
"""A smaller change in agreement is taken for none."""


class Finding(BaseModel):
    code: str
    message: str
    fix: dict[str, Any] = Field(description="A body for /fit.")
    before: dict[str, float]
    after: dict[str, float]

    @property
    def gain(self) -> float:
        return self.after.get("agreement", 0) - self.before.get("agreement", 0)


def _improvement(figure: str, before: Figures, after: Figures) -> float:
    """As a ratio. Only contrast should rise."""
    better, worse = (after, before) if figure == "contrast" else (before, after)
    return better[figure] / max(abs(worse[figure]), 1e-9)


def _helps(suspicion: Suspicion, finding: Finding) -> bool:
    """Where labels can judge, a change of space must please them, and any other fix must not upset them."""
    before, after = finding.before, finding.after
    if "agreement" in before and suspicion.code not in ("hubs", "duplicates", "concentration"):
        return finding.gain > _CHANCE
    # Copies agree with each other, so leaving them out rightly lowers agreement.
    harmless = finding.gain > -_CHANCE or suspicion.code == "duplicates"
    return harmless and suspicion.figure in before and _improvement(suspicion.figure, before, after) > 1.5


def confirm(
    suspicions: Iterable[Suspicion], before: Figures, figures_under: Callable[[dict[str, Any]], Figures | None]
) -> list[Finding]:
    """Worst first: by the agreement gained, and then causes before symptoms. A fix that cannot apply gives None."""
    findings = []
    for suspicion in suspicions:
        tried = [(fix, figures_under(fix)) for fix in suspicion.fixes]
        made = (
            Finding(code=suspicion.code, message=suspicion.message, fix=fix, before=before, after=after)
            for fix, after in tried
            if after
        )
        if helpful := [finding for finding in made if _helps(suspicion, finding)]:
            evenness = (lambda each: -abs(each.after["skewness"])) if suspicion.code == "hubs" else (lambda _: 0)
            findings.append(
                max(helpful, key=lambda each: (each.gain // _CHANCE if each.gain > 0 else 0, evenness(each)))
            )
    return sorted(findings, key=lambda finding: -max(finding.gain, _CHANCE))
