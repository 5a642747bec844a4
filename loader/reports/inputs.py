"""Bundles the readers from which the HTML pages and the dbt sources are made. `app/session.py` builds it."""

from loader.intake.arrivals.monitor import ArrivalMonitor
from loader.model.frozen import frozen
from loader.model.ports import Ports
from loader.reports.history.writer import HistoryWriter
from loader.reports.status.catalog import Catalog
from loader.reports.status.files import FileStatusReader
from loader.reports.status.tables import TableStatusReader
from loader.runtime.retrying import Retrier
from loader.runtime.timing import TimeBudget


@frozen
class ReportInputs:
    catalog: Catalog
    tables: TableStatusReader
    files: FileStatusReader
    arrivals: ArrivalMonitor
    history: HistoryWriter
    ports: Ports
    retrier: Retrier
    time: TimeBudget
