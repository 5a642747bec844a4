"""Converts between the loader's values and the JSON resources of BigQuery's API."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from loader.config.settings.formats import FORMATS
from loader.model.columns.traits import traits_as_json, traits_from_json
from loader.model.values import (
    OWNER_LABEL,
    UNIX_EPOCH,
    Counts,
    Failure,
    Field,
    FileLoad,
    Job,
    Partitioning,
    StreamingBuffer,
    TableInfo,
    TableRef,
    TableSpec,
    TypeName,
)

ApiJson = dict[str, Any]

_LEGACY_TYPES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
_STANDARD_TYPES = {legacy: standard for standard, legacy in _LEGACY_TYPES.items()}
_ERROR_DETAILS = 3
# BigQuery keeps these if a patch omits them. Sending them takes a further permission, even unchanged.
_KEPT_IF_OMITTED = ("policyTags", "dataGovernanceTagsInfo")


def table_reference(ref: TableRef, default_project: str) -> ApiJson:
    return {"projectId": ref.project or default_project, "datasetId": ref.dataset, "tableId": ref.table}


def layout(spec: TableSpec) -> ApiJson:
    """Returns the schema, partitioning and clustering, which a table and a load job spell alike."""
    resource: ApiJson = {"schema": {"fields": [_field_resource(field) for field in spec.fields]}}
    partitioning = spec.partitioning
    if partitioning and partitioning.range:
        bounds = dict(zip(("start", "end", "interval"), map(str, partitioning.range), strict=True))
        resource["rangePartitioning"] = {"field": partitioning.column, "range": bounds}
    elif partitioning:
        resource["timePartitioning"] = _without_nones(
            {"type": partitioning.unit, "field": partitioning.column}
        )
    if spec.clustering:
        resource["clustering"] = {"fields": list(spec.clustering)}
    return resource


def file_load(load: FileLoad) -> ApiJson:
    file_format = FORMATS[load.format]
    options: ApiJson = {
        "sourceFormat": file_format.load_job,
        **dict.fromkeys(file_format.load_job_flags, True),
    }
    if file_format.is_text:
        options["schema"] = {"fields": [_field_resource(field) for field in load.fields]}
    if file_format.is_delimited:
        options |= {
            "encoding": load.encoding,
            "fieldDelimiter": load.delimiter,
            "quote": load.quote,
            "allowQuotedNewlines": load.quoted_newlines,
            "skipLeadingRows": load.skip_rows,
            "preserveAsciiControlCharacters": True,
            # Given any marker, BigQuery no longer takes a blank for NULL unless that is listed too.
            "nullMarkers": list(dict.fromkeys(("", *load.nulls))) if load.nulls else None,
        }
    elif file_format.is_text:
        options["ignoreUnknownValues"] = load.ignores_unknown
    return _without_nones(options)


def patched_fields(existing: Sequence[ApiJson], wanted: Sequence[Field], *, defaults: bool) -> list[ApiJson]:
    """Returns `existing` with the additions, modes and traits of `wanted`, and all else as it was.

    With `defaults`, the added fields bring their default values.
    """
    remaining = {field.name.lower(): field for field in wanted}
    patched = []
    for resource in existing:
        changes: ApiJson = {}
        if field := remaining.pop(resource["name"].lower(), None):
            traits = traits_as_json(replace(field, collation=None)).items()
            changes = {key: it for key, it in traits if it != resource.get(key)} | {"mode": field.mode}
            if field.fields:
                changes["fields"] = patched_fields(
                    resource.get("fields", ()), field.fields, defaults=defaults
                )
        patched.append({key: it for key, it in resource.items() if key not in _KEPT_IF_OMITTED} | changes)
    return patched + [_field_resource(field, default=defaults) for field in remaining.values()]


def table_info(ref: TableRef, table: ApiJson) -> TableInfo:
    spec = TableSpec(
        ref,
        tuple(map(_field, table.get("schema", {}).get("fields", ()))),
        _partitioning(table),
        tuple((table.get("clustering") or {}).get("fields", ())),
    )
    lifetime = int((table.get("timePartitioning") or {}).get("expirationMs") or 0)
    buffer = _streaming_buffer(table.get("streamingBuffer"))
    # BigQuery dates only the oldest row in a streaming buffer, so the newest may be from this very moment.
    modified = UNIX_EPOCH + timedelta(milliseconds=int(table.get("lastModifiedTime") or 0))
    changed = datetime.now(UTC) if buffer else modified
    return TableInfo(
        spec,
        table.get("etag", ""),
        buffer,
        partition_expiry=timedelta(milliseconds=lifetime) or None,
        expires=bool(lifetime or table.get("expirationTime")),
        stored_bytes=int(table.get("numBytes") or 0),
        filled=changed if buffer or int(table.get("numRows") or 0) else None,
        changed=changed,
        owner=(table.get("labels") or {}).get(OWNER_LABEL),
    )


def job_outcome(job: ApiJson) -> Job:
    status = job.get("status", {})
    done = status.get("state") == "DONE"
    query = job.get("statistics", {}).get("query", {})
    rows, started = query.get("dmlStats", {}), job.get("statistics", {}).get("startTime")
    return Job(
        id=job["jobReference"]["jobId"],
        done=done,
        failure=_failure(status) if done else None,
        counts=Counts(
            *(int(rows.get(f"{kind}RowCount") or 0) for kind in ("inserted", "updated", "deleted"))
        ),
        bytes_billed=int(query.get("totalBytesBilled") or 0),
        started=UNIX_EPOCH + timedelta(milliseconds=int(started)) if started else None,
    )


def transaction_outcome(script: Job, children: Sequence[ApiJson]) -> Job:
    """Returns how a transaction ended.

    A script's job may fail after its COMMIT, and has no counts. The jobs of its statements tell both.
    """
    children = sorted(children, key=_place_in_script)
    statements = [job_outcome(child) for child in children]
    if not all(job.done for job in statements):
        return Job(script.id, done=False)
    kinds = [child.get("statistics", {}).get("query", {}).get("statementType", "") for child in children]
    succeeded = {kind for kind, job in zip(kinds, statements, strict=True) if not job.failure}
    if script.failure and "COMMIT_TRANSACTION" not in succeeded:
        return script
    by_kind = zip(*(astuple(job.counts) for job in statements), strict=True)
    inner = (job for kind, job in zip(kinds, statements, strict=True) if not kind.endswith("_TRANSACTION"))
    return replace(script, failure=None, counts=Counts(*map(sum, by_kind)), statements=tuple(inner))


def _place_in_script(child: ApiJson) -> tuple[int, int, str]:
    """Returns a key that sorts a script's statements by their start, and then by the number in their id."""
    job_id = child["jobReference"]["jobId"]
    return int(child.get("statistics", {}).get("creationTime") or 0), len(job_id), job_id


def _failure(status: ApiJson) -> Failure | None:
    """Returns the job's failure, if any.

    Only `errorResult` means that the job failed. `errors` then adds the detail of a failed load.
    """
    result = status.get("errorResult")
    if not result:
        return None
    message = result.get("message", "")
    details = [
        error["message"] for error in status.get("errors", ()) if error.get("message", "") not in message
    ]
    return Failure(result.get("reason", "internalError"), "; ".join([message, *details[:_ERROR_DETAILS]]))


def _field_resource(field: Field, *, default: bool = True) -> ApiJson:
    sizes = {"precision": field.precision, "scale": field.scale, "maxLength": field.max_length}
    return _without_nones(
        {
            "name": field.name,
            "type": _LEGACY_TYPES.get(field.type, field.type),
            "mode": field.mode,
            "fields": [_field_resource(child, default=default) for child in field.fields] or None,
            "rangeElementType": field.range_of and {"type": field.range_of},
            "defaultValueExpression": field.default if default else None,
            "description": field.description,
            **traits_as_json(field),
            **{key: str(size) for key, size in _without_nones(sizes).items()},
        }
    )


def _field(resource: ApiJson) -> Field:
    def size(key: str) -> int | None:
        return None if resource.get(key) is None else int(resource[key])

    generated = resource.get("generatedColumn")
    field = Field(
        name=resource["name"],
        type=cast(TypeName, _STANDARD_TYPES.get(resource["type"], resource["type"])),
        mode=resource.get("mode") or "NULLABLE",
        fields=tuple(map(_field, resource.get("fields", ()))),
        precision=size("precision"),
        scale=size("scale"),
        max_length=size("maxLength"),
        range_of=resource.get("rangeElementType", {}).get("type"),
        default=resource.get("defaultValueExpression"),
        description=resource.get("description") or None,
        is_generated=generated is not None and generated.get("generatedMode") != "GENERATED_BY_DEFAULT",
    )
    return traits_from_json(field, resource)


def _partitioning(table: ApiJson) -> Partitioning | None:
    require_filter = bool(table.get("requirePartitionFilter"))
    if by_range := table.get("rangePartitioning"):
        start, end, step = (int(by_range["range"][key]) for key in ("start", "end", "interval"))
        return Partitioning(by_range["field"], None, (start, end, step), require_filter)
    if by_time := table.get("timePartitioning"):
        require_filter = require_filter or bool(by_time.get("requirePartitionFilter"))
        return Partitioning(by_time.get("field"), by_time.get("type", "DAY"), None, require_filter)
    return None


def _streaming_buffer(buffer: ApiJson | None) -> StreamingBuffer | None:
    if buffer is None:
        return None
    milliseconds = int(buffer.get("oldestEntryTime") or 0)
    return StreamingBuffer(UNIX_EPOCH + timedelta(milliseconds=milliseconds) if milliseconds else None)


def _without_nones(values: ApiJson) -> ApiJson:
    return {key: value for key, value in values.items() if value is not None}
