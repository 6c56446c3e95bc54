"""The API's description, and a page that shows it with nothing from the internet."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase
from ninja.openapi.schema import OpenAPISchema

PROBLEM = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}
REFUSAL = {"description": "The cause and the fix", "content": {"application/json": {"schema": PROBLEM}}}
PAGE = """<!doctype html>
<html lang="en">
<title>Tidemill API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="/static/tidemill/icon.svg">
<link rel="stylesheet" href="/static/ninja/swagger-ui.css">
<body>
<main id="swagger-ui"></main>
<script type="application/json" id="swagger-settings">{"url": "/api/v1/openapi.json", "validatorUrl": null}</script>
<script src="/static/ninja/swagger-ui-bundle.js"></script>
<script src="/static/ninja/swagger-ui-init.js"></script>
"""


class OfflineDocs(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        return HttpResponse(PAGE)


class DescribedApi(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"]["4XX"] = REFUSAL
        return schema

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)
