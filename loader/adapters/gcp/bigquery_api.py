"""Makes single calls to BigQuery's API, for `tables.py`, `protections.py` and `warehouse.py`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from loader.adapters.gcp import resources
from loader.adapters.gcp.calls import call
from loader.adapters.gcp.clients import bigquery_client, bigquery_library
from loader.adapters.gcp.failures import ignoring
from loader.adapters.gcp.resources import ApiJson
from loader.model.frozen import frozen
from loader.model.ports import Deadline
from loader.model.values import TableRef


@frozen
class BigQueryApi:
    project: str
    location: str | None
    deadline: Deadline

    def _table_resource(self, ref: TableRef) -> ApiJson | None:
        with ignoring("notFound"):
            return dict(self._call("get_table", self._table(ref)).to_api_repr())
        return None

    def _dataset_resource(self, project: str | None, dataset: str) -> ApiJson:
        return dict(self._call("get_dataset", self._dataset(project, dataset)).to_api_repr())

    def _get(self, path: str, **parameters: object) -> ApiJson:
        """Makes a call for which the client has no method, or none that takes a single try."""
        return dict(self._call("_call_api", method="GET", path=path, query_params=parameters))

    def _listing(self, path: str, key: str, size: str = "maxResults") -> Iterator[ApiJson]:
        """Yields the items under `key` of each page. `size` is the API's name for a page's length."""
        page = self._get(path, **{size: 1000})
        yield from page.get(key) or ()
        while token := page.get("nextPageToken"):
            page = self._get(path, pageToken=token, **{size: 1000})
            yield from page.get(key) or ()

    def _table(self, ref: TableRef, resource: ApiJson | None = None) -> Any:
        reference = resources.table_reference(ref, self.project)
        return bigquery_library().Table.from_api_repr({"tableReference": reference, **(resource or {})})

    def _dataset(self, project: str | None, dataset: str) -> Any:
        bigquery = bigquery_library()
        return bigquery.Dataset(bigquery.DatasetReference(project or self.project, dataset))

    def _call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """Makes one try of a method of Google's client, whose own retries would outlast a function."""
        return call(self.deadline, partial(self._request, method, arguments, options))

    def _request(self, method: str, arguments: Sequence[Any], options: ApiJson, timeout: float) -> Any:
        return getattr(self._client(), method)(*arguments, **options, retry=None, timeout=timeout)

    def _client(self) -> Any:
        return bigquery_client(self.project, self.location)
