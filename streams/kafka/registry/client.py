"""The three calls that feedscore makes to a Schema Registry."""

import base64
import http.client
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import orjson

from streams.errors import RegistryError, SettingsError

TIMEOUT_SECONDS = 5
NO_SUCH_SCHEMA = {40401, 40402, 40403}


class UnknownSchemaError(Exception):
    pass


class Schema(NamedTuple):
    name: str
    """How other schemas refer to it."""
    type: str
    text: str


class RegistryClient:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise SettingsError(
                "schema_registry: write it as https://user:password@host:8081"
            ) from None
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def schemas(self, id_: int) -> list[Schema]:
        """Return a schema after all those that it refers to."""
        return list(self._with_references(f"schema-{id_}", self._call(f"schemas/ids/{id_}"), set()))

    def _with_references(self, name: str, found: Any, seen: set[str]) -> Iterator[Schema]:
        for reference in found.get("references") or ():
            if reference["name"] not in seen:
                seen.add(reference["name"])
                path = f"subjects/{quote(reference['subject'], '')}/versions/{reference['version']}"
                yield from self._with_references(
                    reference["name"], self._call(f"{path}?deleted=true"), seen
                )
        yield Schema(name, found.get("schemaType") or "AVRO", found["schema"])

    def register(self, subject: str, schema: object) -> int:
        body = orjson.dumps({"schema": orjson.dumps(schema).decode()})
        return int(self._call(f"subjects/{quote(subject, '')}/versions", body)["id"])

    def check(self) -> None:
        self._call("subjects")

    def _call(self, path: str, body: bytes | None = None) -> Any:
        request = urllib.request.Request(f"{self.url}/{path}", body, self._headers)
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return orjson.loads(response.read())
        except urllib.error.HTTPError as error:
            # A proxy or a wrong path also gives 404, but not the registry's own code.
            answer = error.read()
            if (
                error.code == 404
                and not body
                and any(b"%d" % code in answer for code in NO_SUCH_SCHEMA)
            ):
                raise UnknownSchemaError from error
            cause = f"{error.code} {' '.join(answer.decode(errors='replace').split())[:200]}"
        except (OSError, http.client.HTTPException, orjson.JSONDecodeError) as error:
            cause = str(getattr(error, "reason", error))
        raise RegistryError(f"cannot use the Schema Registry at {self.url}: {cause}")
