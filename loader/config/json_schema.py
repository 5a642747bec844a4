"""Generates the JSON Schema with which an editor checks a config. `loader schema` prints it."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from loader.config.settings.kinds import JsonSchema
from loader.config.settings.top import Config


class _AsWritten(GenerateJsonSchema):
    """Describes what may be written in YAML, which differs from the Python values that it becomes."""

    def function_wrap_schema(self, schema: Any) -> JsonSchema:
        kind, inner = schema.get("metadata", {}).get("kind"), super().function_wrap_schema(schema)
        return kind.describe(inner) if kind else inner

    def nullable_schema(self, schema: Any) -> JsonSchema:
        return self.generate_inner(schema["schema"])

    default_schema = nullable_schema

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchema:
        group, mapping = schema["cls"], super().model_schema(schema)
        mapping["properties"] = {name: mapping["properties"][name] for name in group.declared()}
        mapping["type"] = "object" if "required" in mapping else ["object", "null"]
        return {"anyOf": [mapping, mapping["properties"][group.shorthand]]} if group.shorthand else mapping

    def sort(self, value: JsonSchema, parent_key: str | None = None) -> JsonSchema:
        return value


def json_schema() -> JsonSchema:
    """Describes the settings' names and shapes. Only `loader check` knows which settings go together."""
    schema = Config.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_AsWritten)
    definitions = schema.pop("$defs")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "title": "gcs-bigquery-loader config",
        "type": "object",
        "if": {"not": {"required": ["include"]}},
        "then": {"required": ["tables"]},
        "definitions": definitions,
    }
