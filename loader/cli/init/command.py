"""`loader init` writes a config from sample files, and `loader schema` describes one to an editor."""

import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from loader.app.wiring import plain_sources
from loader.cli.common import CommonOptions, folders_loaded_before
from loader.cli.terminal import say, say_json
from loader.config.json_schema import json_schema
from loader.config.options import is_cloud, read_options
from loader.intake.places import find_place, shown_path
from loader.model.errors import ConfigError
from loader.model.wording import counted

if TYPE_CHECKING:
    from loader.cli.init.drafting import TableDraft


def init(
    common: CommonOptions,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Samples: paths, or gs:// objects.")],
    add: Annotated[bool, typer.Option("--add", help="Add tables to the config that is there.")] = False,
) -> None:
    """Write a config from sample files, with its guesses as comments. Never overwrites one."""
    from loader.cli.init.drafting import MARKER
    from loader.cli.init.saving import extend_config, start_config

    if is_cloud(common.config):
        raise ConfigError(f"init writes a local file, and {common.config} is not one. Give --config a path.")
    options = read_options(os.environ, common.config, common.state)
    buckets = list(filter(None, options.buckets.values()))
    if add and not is_cloud(common.state) and os.path.lexists(common.config):
        # A sample must get the name by which the config's tables would know it.
        with common.open(claim=False) as session:
            buckets += folders_loaded_before(session.invocation)
    places = [find_place(file, buckets) for file in dict.fromkeys(files)]
    # A shell's * may well include a folder's _SUCCESS marker, which is no sample.
    places = [it for it in places if not it.name.endswith(MARKER)] or places
    sources = plain_sources({**options.buckets, **{it.bucket: it.folder for it in places if it.folder}})
    written = (extend_config if add else start_config)(options, sources, places)

    samples = (place for draft in written.drafts for place in draft.samples)
    folders = dict.fromkeys(shown_path(it.folder) if it.folder else f"gs://{it.bucket}" for it in samples)
    commands = [common.suggest("run", folder) for folder in folders]
    if common.as_json:
        wanted = [
            {"file": it.uri, "tables": list(map(str, tables))}
            for it, tables in written.already_wanted.items()
        ]
        tables = list(map(_draft_json, written.drafts))
        say_json({"config": common.config, "tables": tables, "already_wanted": wanted, "next": commands})
        return
    for place, wanting in written.already_wanted.items():
        say(f"{place} is left out, as it already goes to {' and '.join(map(str, wanting))}.")
    if not written.drafts:
        say(f"Nothing to add. {common.config} is unchanged.")
        return
    number = counted(len(written.drafts), "table")
    say(f"Added {number} to {common.config}:" if add else f"Wrote {common.config}, with {number}:")
    for draft in written.drafts:
        mode = "append"
        if draft.likely_key:
            mode += f". For one row per {', '.join(draft.likely_key)}, see the comment below `mode`"
        say(f"  {draft.name}: {', '.join(draft.patterns)}; {counted(len(draft.columns), 'column')}; {mode}")
        for remark in draft.remarks:
            say(f"    {remark}")
    say(f"Read it over. Next: {', and '.join(commands)}")


def _draft_json(draft: "TableDraft") -> dict[str, object]:
    return {
        "table": draft.name,
        "files": list(draft.patterns),
        "mode": "append",
        "key": [],
        "likely_key": list(draft.likely_key),
        "remarks": list(draft.remarks),
    }


def schema() -> None:
    """Print the config's JSON Schema, for an editor."""
    print(json.dumps(json_schema(), indent=2))
