"""Holds an attempt's traffic to the ordinary rules, and says whether it reached the model."""

from collections.abc import Iterator
from dataclasses import replace

from ...analyzers.findings import Finding, Severity
from ...analyzers.rules import gate, http, verdicts
from ...analyzers.rules.catalogue import CHECK_RULES
from ...transcript.parsed import ParsedExchange
from ...wire.adapters.registry import PROTOCOLS
from ...wire.http.exchange import Ending, header
from ...wire.neutral.model import Text
from ...wire.provider.model_list import listing_of
from .evidence import Goal, Trial
from .observed import Note, Observed, Remark, finding_at, is_foreign, is_refusal

# An SDK survives these, but an agent cannot tell a whole answer from a damaged one.
_DISQUALIFYING = {
    "finish-missing",
    "finish-nonstandard",
    "end-marker-missing",
    "text-mismatch",
    "text-garbled",
}
_FALSE_COUNTERS = {"usage-zero", "usage-inconsistent"}
_STATUS_RULES = (
    http.AUTH_REJECTED,
    http.REQUEST_REJECTED,
    http.REQUEST_FAILED,
    http.REQUEST_RETRIED,
    http.RATE_LIMIT_NO_DELAY,
    http.RATE_LIMIT_DISGUISED,
)
# So much of a prompt is the same however an agent quotes it.
_PROMPT_START = 10


def is_about_status(finding: Finding) -> bool:
    return finding.rule.id in {rule.id for rule in _STATUS_RULES}


def check_listing(seen: Observed, trial: Trial) -> Iterator[Remark]:
    """Many servers have no list, or an incomplete one, so only a plain no counts."""
    response = seen.exchanges[-1].response if seen.exchanges else None
    listing = listing_of(response.body, trial.model) if response else None
    if not listing:
        return
    protocol = trial.protocol
    if protocol and any(map(listing.offers, PROTOCOLS)) and not listing.offers(protocol):
        message = f"the list gives {', '.join(listing.apis)} for {trial.model}, and not {protocol}"
        yield Finding(gate.API_UNLISTED, message, exchange=1)
    elif listing.tools is False:
        yield Finding(gate.TOOLS_UNLISTED, f"the list denies {trial.model} tools", exchange=1)
    elif listing.apis or listing.tools:
        offered = [*listing.apis, *(["tools"] if listing.tools else [])]
        yield Note(f"the model list gives {', '.join(offered)}")


def is_about_admission(finding: Finding, seen: Observed) -> bool:
    return is_about_status(finding) or is_foreign(seen.steps[-1])


def check_contract(seen: Observed) -> Iterator[Finding]:
    decisive = _DISQUALIFYING | (_FALSE_COUNTERS if seen.probe.goal is Goal.USAGE else set[str]())
    for finding in seen.findings:
        last = seen.steps[-1]
        about_last = finding.exchange == last.attempt.number
        if about_last and _is_excused(last, seen):
            continue
        if finding.rule.id in decisive or (about_last and is_about_status(finding)):
            yield replace(finding, rule=replace(finding.rule, severity=Severity.ERROR))
        else:
            yield finding
        yield from _beside(finding, seen)


def _beside(finding: Finding, seen: Observed) -> Iterator[Finding]:
    """`check` gives one deviation for each event. Whoever migrates must know of them all."""
    step = seen.step_of(finding)
    if not (step and step.reading and step.reading.streamed):
        return
    here = [one for one in step.reading.observations if one.event == finding.event]
    if any(one.deviation == finding.rule.id for one in here):
        for other in here:
            if other.deviation != finding.rule.id:
                yield replace(finding, rule=CHECK_RULES[other.deviation], message=other.message)


def _is_excused(last: ParsedExchange, seen: Observed) -> bool:
    """The gate's own deadline cut it, or it is a refusal that the probe's checks weigh."""
    if seen.attempt.hung:
        return last.attempt.ending is not Ending.FINISHED
    at_a_limit = seen.probe.goal in (Goal.CONTEXT, Goal.TRUNCATION)
    continues = seen.probe.goal is Goal.STATE and last.asked.previous_id
    return is_refusal(last) and bool(at_a_limit or continues)


def check_reach(seen: Observed, trial: Trial) -> Iterator[Finding]:
    """Whether the prompt got to the candidate, and anything came back."""
    attempt, last = seen.attempt, seen.steps[-1] if seen.steps else None
    if attempt.hung:
        yield _hung(seen, last)
    elif not last:
        message = f"the command ended with exit status {attempt.exit_status}, and no model call"
        rule = gate.AGENT_FAILED if attempt.exit_status else gate.AGENT_ELSEWHERE
        yield Finding(rule, message, evidence=attempt.output)
    elif 300 <= last.attempt.status < 400:
        target = header(last.exchange.response.headers, "location")
        yield finding_at(
            last, gate.NO_RESPONSE, f"status {last.attempt.status} redirects to {target}"
        )
    elif attempt.by_command:
        spoken = {step.attempt.protocol for step in seen.steps}
        if trial.protocol not in spoken:
            message = f"the command speaks {spoken.pop()}, and the candidate is {trial.protocol}"
            yield finding_at(last, gate.AGENT_ELSEWHERE, message, "")
        elif not any(_holds(step, seen.probe.prompt[:_PROMPT_START]) for step in seen.steps):
            yield finding_at(last, gate.PROMPT_NOT_SENT, f"the prompt was {seen.probe.prompt}", "")


def _hung(seen: Observed, last: ParsedExchange | None) -> Finding:
    when = f"after {seen.attempt.seconds:.0f} s"
    if last and not last.attempt.faults:
        response = last.exchange.response
        if response.ending is not Ending.FINISHED:
            state = "had not ended" if response.status else "had not begun"
            tail = response.body[-280:].decode(errors="replace")
            return finding_at(last, gate.NO_RESPONSE, f"{when}, the response {state}", tail)
    message = f"{when}, the agent had not ended"
    return Finding(
        verdicts.NO_END, message, "", last and last.attempt.number, None, seen.attempt.output
    )


def _holds(step: ParsedExchange, words: str) -> bool:
    parts = (part for message in step.asked.messages for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, Text))
    return words in step.asked.instructions or any(words in text for text in texts)
