"""`retape gate`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import RetapeError
from ..harness.settings.model import FailOn, Settings
from . import options


def _number(text: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(ge=least, le=most, metavar="N", description=text)


def command(
    context: typer.Context,
    evidence: Annotated[
        str | None,
        typer.Argument(
            metavar="[CASSETTE]", description="Judge an earlier run's evidence, offline."
        ),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", description="The candidate's base URL, or `mock`.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", description="Repeat it to compare models.")
    ] = None,
    protocol: Annotated[
        list[str] | None, typer.Option(metavar="NAME", description="{protocols}. Repeatable.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", description="The variable that holds the key.")
    ] = None,
    suite: Annotated[
        Literal["smoke", "full"], typer.Option(description="smoke ends after stream-tool.")
    ] = "full",
    stage: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", description="Only this stage, and those it needs."),
    ] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", description="Go on after a stage has failed.")
    ] = False,
    repeat: Annotated[int, _number("Run the suite N times, for pass rates.", most=100)] = 1,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", description="Fail on a regression from this JSON result or evidence."
        ),
    ] = None,
    context_tokens: Annotated[
        int | None, _number("Also test near this context limit.", 512, 10_000_000)
    ] = None,
    fault: options.Faults = None,
    seed: Annotated[int | None, _number("Makes codes and random faults repeatable.", 0)] = None,
    fail_on: Annotated[
        FailOn, typer.Option(description="Fail a stage at a finding this severe.")
    ] = Settings.fail_on,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE", description="Let this rule fail no stage.")
    ] = None,
    max_calls: Annotated[int, _number("Tool calls for one prompt.")] = 8,
    max_tokens: Annotated[int, _number("Output tokens of one request.", 16)] = 4096,
    max_requests: Annotated[int, _number("Requests in one run of the suite.")] = 200,
    max_total_tokens: Annotated[int, _number("Tokens in one run of the suite.")] = 2_000_000,
    deadline: Annotated[
        float, typer.Option(metavar="SECONDS", gt=0, description="The time for one prompt.")
    ] = 120,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="CASSETTE", description="Where the evidence goes. By default, in .retape/."
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Let --save replace a cassette.")
    ] = False,
    form: options.Format = "text",
    output: options.Output = None,
) -> None:
    """Say whether a model or provider can drive an agent.

    With a command, that agent drives, with each prompt in {prompt} and RETAPE_PROMPT.
    """
    from ..analyzers.rules.catalogue import known_rule_ids
    from ..harness.gate import plan as planning
    from ..harness.gate.evidence import Standards
    from ..harness.gate.judge import judge_evidence
    from ..report.gate.baseline import load_baseline, mark_regressions
    from ..report.gate.json import gate_json
    from ..report.gate.text import gate_junit, gate_text
    from ..report.output import in_colour, write_report
    from ..report.progress import Progress
    from ..store.files import open_cassette

    earlier = load_baseline(baseline) if baseline else None
    if evidence:
        _refuse_run_flags(context)
        result = judge_evidence(open_cassette(evidence))
    else:
        from ..harness.gate.run import run_gate

        flags = planning.CandidateEntry(
            upstream=upstream, model=model or [], protocol=protocol or [], api_key_env=api_key_env
        )
        settings = options.settings_of(context)
        ignored = sorted(known_rule_ids(ignore or ()))
        plan = planning.Plan(
            planning.candidates_of(flags, settings.gate, os.environ),
            "custom" if stage else suite,
            planning.stages_of(suite, stage or ()),
            planning.Caps(max_tokens, max_requests, max_total_tokens, deadline),
            Standards(max_calls=max_calls, fail_on=fail_on, ignore=ignored),
            context.obj or (),
            planning.lasting_faults(fault or ()),
            seed,
            repeat,
            keep_going,
            context_tokens,
            settings.secret_rules(),
        )
        for name in planning.names_of(plan.candidates):
            _ = earlier and earlier.stages_for(name)
        with Progress() as progress:
            result = run_gate(plan, save, overwrite, progress.update)
    if earlier:
        mark_regressions(result, earlier)
    if form == "text":
        write_report(gate_text(result, colour=in_colour(output)), output)
    elif form == "html":
        from ..report.html.gate import gate_html

        write_report(gate_html(result, open_cassette(result.cassette)), output)
    else:
        write_report((gate_json if form == "json" else gate_junit)(result), output)
    raise typer.Exit(result.exit_status)


def _refuse_run_flags(context: typer.Context) -> None:
    given = [
        f"--{name.replace('_', '-')}"
        for name in context.params.keys() - {"evidence", "baseline", "form", "output"}
        if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    ]
    if given or context.obj:
        raise RetapeError(
            f"a cassette is judged as it was recorded, so {min(given, default='a command')} has "
            "no effect. To keep a new run's evidence, use --save CASSETTE; a command follows `--`."
        )
