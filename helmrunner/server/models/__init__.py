"""The bodies of requests and responses, and what they all share."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Body(BaseModel):
    """Field names are camelCase in JSON, also those of the dataclasses inside."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


class Options(Body):
    """Refuses unknown fields, so that a misspelt `dryRun` cannot cause a real change."""

    model_config = ConfigDict(extra="forbid")


class Error(Body):
    code: int
    reason: str
    message: str
