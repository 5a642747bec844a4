"""Reads a table's description from BigQuery's API for what CREATE OR REPLACE would lose.

An undo, a migration or a rebuild may replace a table. Its options can be stated again in the new table's DDL.
Its protections, such as foreign keys, cannot, so the command names them first.
"""

from datetime import timedelta

from loader.adapters.gcp.resources import ApiJson
from loader.model.columns.traits import is_set
from loader.model.sql.quoting import string_literal
from loader.model.values import DEFAULT_COLLATION, PARTITION_EXPIRY, UNIX_EPOCH

_TABLE_PROTECTIONS = {
    "tableConstraints": "primary or foreign keys",
    "resourceTags": "resource tags",
    "biglakeConfiguration": "its storage in a bucket",
}


def table_options(table: ApiJson, dataset: ApiJson) -> dict[str, str]:
    """Returns the table's options, each as the SQL of its value in an OPTIONS clause."""
    # A table reports the version of its key, and DDL takes only the key.
    key = table.get("encryptionConfiguration", {}).get("kmsKeyName", "").partition("/cryptoKeyVersions/")[0]
    texts = {
        "description": table.get("description"),
        "friendly_name": table.get("friendlyName"),
        "kms_key_name": key,
        "default_rounding_mode": table.get("defaultRoundingMode"),
    }
    options = {name: string_literal(text) for name, text in texts.items() if text}
    if table.get("defaultCollation") or dataset.get("defaultCollation"):
        options[DEFAULT_COLLATION] = string_literal(table.get("defaultCollation") or "")
    if labels := table.get("labels"):
        pairs = (f"({string_literal(it)}, {string_literal(labels[it])})" for it in sorted(labels))
        options["labels"] = f"[{', '.join(pairs)}]"
    if expiry := table.get("expirationTime"):
        options["expiration_timestamp"] = f"TIMESTAMP '{UNIX_EPOCH + timedelta(milliseconds=int(expiry))}'"
    if lifetime := table.get("timePartitioning", {}).get("expirationMs"):
        options[PARTITION_EXPIRY] = str(timedelta(milliseconds=int(lifetime)) / timedelta(days=1))
    if staleness := table.get("maxStaleness"):
        options["max_staleness"] = f"INTERVAL {string_literal(staleness)} YEAR TO SECOND"
    return options


def table_protections(table: ApiJson) -> list[str]:
    found = [phrase for key, phrase in _TABLE_PROTECTIONS.items() if is_set(table.get(key))]
    if "streamingBuffer" in table:  # A copy leaves these rows out, and later ones can reach the old table.
        found.append("streamed rows (unless streaming has been stopped for 90 minutes)")
    columns = table.get("schema", {}).get("fields", ())
    if generated := [it["name"] for it in columns if is_set(it.get("generatedColumn"))]:
        found.append(f"a generated value on {', '.join(generated)}")
    return found


def would_gain_expiry(table: ApiJson, dataset: ApiJson) -> bool:
    """Says whether a replacement would take an expiry from the dataset that this table does not have."""
    by_time = table.get("timePartitioning")
    if by_time and dataset.get("defaultPartitionExpirationMs"):  # This overrides the other default.
        return not by_time.get("expirationMs")
    return bool(dataset.get("defaultTableExpirationMs")) and not table.get("expirationTime")
