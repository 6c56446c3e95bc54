"""`Secret` for fields that are not plain text. Pydantic honours its mark only on the field as a whole."""

from typing import Annotated

from pydantic import Field

_HIDDEN = Field(repr=False, json_schema_extra={"writeOnly": True})

OptionalSecret = Annotated[str | None, _HIDDEN]
Secrets = Annotated[dict[str, str], _HIDDEN]
