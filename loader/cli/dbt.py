"""`loader dbt-sources` describes the tables to dbt."""

import sys

import yaml

from loader.cli.common import CommonOptions, update_history
from loader.cli.terminal import complain, say_json
from loader.config.options import is_cloud
from loader.reports.dbt_sources import describe_sources

_TOP = (
    "# Written by `loader dbt-sources`. Run it again after a change to the config or to a table's columns.\n"
)


def dbt_sources(common: CommonOptions) -> None:
    """Print a dbt sources.yml, with columns, and freshness from `expect`."""
    with common.open() as session:
        if any(settings.expect for settings in session.invocation.config.tables.values()):
            update_history(session.loading)  # Freshness reads the history, which may not exist yet.
        sources = describe_sources(session.report_inputs, is_embedded=not is_cloud(common.state))
    for remark in sources.remarks:
        complain(remark)
    if common.as_json:
        say_json(sources.document)
    else:
        text = yaml.safe_dump(sources.document, sort_keys=False, allow_unicode=True, width=sys.maxsize)
        sys.stdout.buffer.write((_TOP + text).encode())  # dbt reads UTF-8, whatever the locale.
