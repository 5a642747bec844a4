"""`loader check` validates the config, and with --cloud tries a deployment."""

import os
from collections import Counter
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from loader.app.wiring import Installation
from loader.cli.common import NO_DEADLINE, CommonOptions
from loader.cli.terminal import say, say_json
from loader.config.options import read_options
from loader.model.errors import ConfigError
from loader.model.wording import counted
from loader.planning.schema.config_warnings import table_warnings, tables_that_commit_apart

if TYPE_CHECKING:
    from loader.cli.check.cloud.findings import Finding


def check(
    common: CommonOptions,
    cloud: Annotated[
        bool, typer.Option("--cloud", help="Also try the deployed function, every permission and every mode.")
    ] = False,
) -> None:
    """Validate the config, expressions included."""
    try:
        options = read_options(os.environ, common.config, common.state)
        installation = Installation(options, log=lambda line: None)
        installation.check_config()
        if cloud and installation.embedded:
            raise ConfigError(
                f"--cloud checks a deployment, and the state {common.state} is a folder. "
                "Give --state gs://bucket."
            )
    except ConfigError as error:
        if not common.as_json:
            raise
        say_json({"ok": False, "errors": str(error).splitlines(), "warnings": [], "tables": [], "checks": []})
        raise typer.Exit(2) from None
    tables = list(installation.config.tables)
    warnings = [f"{name}: {it}" for name in tables for it in table_warnings(installation.config.tables[name])]
    warnings += tables_that_commit_apart(installation.config.tables)
    if not common.as_json:
        say(f"{common.config} is valid: {counted(len(tables), 'table')}.")
        for warning in warnings:
            say(f"warning: {warning}")
    findings = _check_cloud(installation, quietly=common.as_json) if cloud else []
    errors = [f"{it.name}: {it.detail}" for it in findings if it.state == "failed"]
    if common.as_json:
        checks = [_finding_json(finding) for finding in findings]
        say_json(
            {"ok": not errors, "errors": errors, "warnings": warnings, "tables": tables, "checks": checks}
        )
    elif findings:
        _say_summary(findings)
    raise typer.Exit(int(bool(errors)))


def _check_cloud(installation: Installation, *, quietly: bool) -> list["Finding"]:
    from loader.cli.check.cloud.checking import check_cloud

    findings: list[Finding] = []

    def report(finding: "Finding") -> None:
        findings.append(finding)
        if not quietly:
            say(f"{finding.state:8} {finding.group:11} {finding.name}")
            if finding.detail:
                say(f"{'':21}{finding.detail}")

    with closing(installation):
        invocation = installation.invocation(NO_DEADLINE, claim=False)
        check_cloud(invocation, installation.admin(invocation.time.deadline), installation.options, report)
    return findings


def _say_summary(findings: list["Finding"]) -> None:
    states = Counter(finding.state for finding in findings)
    say(", ".join(f"{states[it]} {it}" for it in ("ok", "failed", "warning", "skipped") if states[it]))
    needs = (need for finding in findings for need in finding.missing)
    for permission, role, resource in dict.fromkeys((it.permission, it.role, it.resource) for it in needs):
        say(f"Missing {permission}: grant {role} on {resource}.")


def _finding_json(finding: "Finding") -> dict[str, object]:
    missing = [{"permission": it.permission, "role": it.role, "on": it.resource} for it in finding.missing]
    return {**vars(finding), "missing": missing}
