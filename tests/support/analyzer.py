"""Google's own analyzer (ZetaSQL), set to BigQuery's rules. It type-checks a statement but cannot run it."""

import ctypes
import hashlib
import os
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from filelock import FileLock

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.values import TableRef

_TABLE = re.compile(
    r"(?:FROM|JOIN|INTO|MERGE|UPDATE|DELETE|INSERT|USING)\s+((?:`[^`]+`\.){1,2}`[^`]+`)", re.I
)
_NOT_IN_BIGQUERY = re.compile(r"ARRAY_EQUALITY|ARRAY_ORDERING|GROUP_BY_ARRAY|JSON_TYPE_COMPARISON")
_CANNOT_BE_PARSED = re.compile(r"ALTER|BEGIN|COMMIT|CREATE[^(]* (CLONE|COPY) ")
_COLUMN_COLLATION = re.compile(r"(?<=STRING) COLLATE '[^']*'")
"""The analyzer is built without support for these, so it is shown the columns without them."""
_CONSTANT_DIGITS = re.compile(r"(?<![\w<`])\d+")
_QUOTED = re.compile(r"`[^`]*`|'(?:[^'\\]|\\.)*'")
_PLAIN_TEXT = re.compile(r"'[\w ./=-]*[a-z][\w ./=-]*'")
"""Such as a file's name or an id. It has no escape, and is no date."""
_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_MOST_CATALOGS = 40
_catalogs = {}
_KINDS = {"FLOAT64": "DOUBLE"}


class InvalidSql(AssertionError):
    pass


def analyze(sql, find_table):
    """Raises `InvalidSql`, or returns those of the script's statements that the analyzer can parse.

    `find_table(ref)` gives the `TableInfo` of each table that they name.
    """
    statements = [it for it in sql.split(";\n") if not _CANNOT_BE_PARSED.match(it)]
    for statement in statements:
        _analyze_unless_known(_COLUMN_COLLATION.sub("", statement), find_table)
    return statements


def analyze_queries(monkeypatch, *, only_lists=False):
    """Analyzes all that the loader runs on the embedded warehouse. Returns the list of what has passed.

    With `only_lists`, every statement passes unseen.
    """
    passed, start_query = [], DuckWarehouse.start_query

    def checked(warehouse, job_id, sql, **options):
        passed.extend([sql] if only_lists else analyze(sql, warehouse.table))
        start_query(warehouse, job_id, sql, **options)

    monkeypatch.setattr(DuckWarehouse, "start_query", checked)
    return passed


def _analyze_unless_known(sql, find_table):
    names = list(dict.fromkeys(_TABLE.findall(sql)))
    found = [find_table(TableRef.parse(name.replace("`", ""))) for name in names]
    tables = tuple(it and (it.spec.fields, it.spec.partitioning) for it in found)
    unnamed = _TABLE.sub(lambda match: match[0].replace(match[1], f"table_{names.index(match[1])}"), sql)
    accepted = _accepted_shapes() / _digest(repr((_shape(unnamed), tables)))
    if not accepted.exists():
        _analyze(unnamed, tables)
        accepted.touch()


def _shape(sql):
    """Statements that differ only in digits and in plain text have one shape."""
    textless = _QUOTED.sub(lambda match: "'text'" if _PLAIN_TEXT.fullmatch(match[0]) else match[0], sql)
    return _CONSTANT_DIGITS.sub("0", textless)


@cache
def _accepted_shapes():
    """A folder with an empty file for each shape that this very analyzer has accepted, in any run.

    An analysis takes several times longer than running the statement, and always gives the same answer.
    """
    analyzer = _digest(version("zetasql") + Path(__file__).read_text(encoding="utf-8"))
    folder = _CACHES / "gcs-bigquery-loader" / "accepted-sql" / analyzer
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _analyze(sql, tables):
    """`sql` names each table by its place among `tables`."""
    from google.protobuf import empty_pb2
    from zetasql import types
    from zetasql.core.exceptions import ServerError

    client, language = _started()
    request = types.AnalyzeRequest(sql_statement=sql, registered_catalog_id=_catalog_id(tables)).to_proto()
    request.options.language_options.CopyFrom(language)
    try:
        client.call_grpc_func("ZetaSqlLocalService_Analyze", request, empty_pb2.Empty)
    except ServerError as error:
        raise InvalidSql(f"{error}\n{sql}") from None


def _catalog_id(tables):
    """The latest catalogs stay registered, as filling one with the built-in functions is half of the work."""
    from google.protobuf import empty_pb2
    from zetasql import types

    client, language = _started()
    if tables not in _catalogs:
        catalog = types.SimpleCatalog(
            name="bigquery",
            table=[_table(f"table_{place}", *table) for place, table in enumerate(tables) if table],
        )
        request = types.RegisterCatalogRequest(simple_catalog=catalog).to_proto()
        request.simple_catalog.builtin_function_options.language_options.CopyFrom(language)
        response = type(types.RegisterResponse().to_proto())
        reply = client.call_grpc_func("ZetaSqlLocalService_RegisterCatalog", request, response)
        _catalogs[tables] = reply.registered_id
    if len(_catalogs) > _MOST_CATALOGS:
        request = types.UnregisterRequest(registered_id=_catalogs.pop(next(iter(_catalogs)))).to_proto()
        client.call_grpc_func("ZetaSqlLocalService_UnregisterCatalog", request, empty_pb2.Empty)
    return _catalogs[tables]


@cache
def _started():
    import wasmtime
    from zetasql import types
    from zetasql.core import wasm_client
    from zetasql.wasi import get_wasm_path

    def cached_on_disk():
        config = wasmtime.Config()
        config.cache = True
        return config

    class Client(wasm_client.WasmClient):
        """The package copies a byte at a time, which takes longer than the analysis."""

        def write_bytes(self, ptr, data):
            ctypes.memmove(self._address(ptr), data, len(data))

        def read_bytes(self, ptr, size):
            return ctypes.string_at(self._address(ptr), size)

        def _address(self, ptr):
            return ctypes.addressof(self.memory.data_ptr().contents) + ptr

    # The first process compiles for half a minute. Others wait for it, and then find the result on disk.
    with FileLock(_accepted_shapes() / "compiling"), mock.patch.object(wasm_client, "Config", cached_on_disk):
        client = Client(get_wasm_path())
    request = types.LanguageOptionsRequest(maximum_features=True).to_proto()
    options = client.call_grpc_func(
        "ZetaSqlLocalService_GetLanguageOptions", request, type(types.LanguageOptions().to_proto())
    )
    language = types.LanguageOptions.from_proto(options)
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    language.reserved_keywords = ["QUALIFY"]
    language.supported_statement_kinds = []
    language.enabled_language_features = [
        feature
        for feature in language.enabled_language_features
        if not _NOT_IN_BIGQUERY.search(types.LanguageFeature(feature).name)
    ]
    return client, language.to_proto()


def _table(name, fields, partitioning):
    from zetasql import types

    columns = [
        types.SimpleColumn(name=field.name, type=_type(field), is_writable_column=True) for field in fields
    ]
    if partitioning and partitioning.column is None:
        columns.append(
            types.SimpleColumn(name="_PARTITIONTIME", type=_scalar("TIMESTAMP"), is_pseudo_column=True)
        )
    return types.SimpleTable(name=name, column=columns)


def _scalar(name):
    from zetasql import types

    return types.Type(type_kind=types.TypeKind[f"TYPE_{_KINDS.get(name, name)}"])


def _type(field):
    from zetasql import types
    from zetasql.api.type_factory import TypeFactory

    element = _scalar(field.type)
    if field.type == "STRUCT":
        element = TypeFactory.create_struct_type([(child.name, _type(child)) for child in field.fields])
    elif field.type == "RANGE":
        element.range_type = types.RangeType(element_type=_scalar(field.range_of))
    return TypeFactory.create_array_type(element) if field.mode == "REPEATED" else element
