"""The contract as documents: JSON Schema, AsyncAPI and OpenAPI, all from the same types."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, TypeAdapter

from scorers import Kind
from scorers.events.corrections import Correction
from scorers.events.inputs import Event, Review, Vote
from scorers.events.outputs import Deleted, Error, Ranked, Rejected, ScoredReview
from scorers.kinds import KINDS
from streams.http.bodies import (
    MAX_EVENTS,
    Communities,
    Corrected,
    FeedPage,
    FeedQuery,
    Lookup,
    MaskQuery,
    PostAction,
    Probe,
    QueuePage,
    QueueQuery,
    Withheld,
)
from streams.settings import Settings

Document = dict[str, Any]

COMPONENTS = "#/components/schemas/"
EVENTS = [type_ for spec in KINDS.values() for type_ in (spec.event, spec.scored)]
ON_TOPICS: list[type] = [*EVENTS, Event, Rejected, Correction, Vote, Ranked]
OVER_HTTP: list[type] = [
    *EVENTS,
    Deleted,
    Error,
    FeedPage,
    Lookup,
    Probe,
    Correction,
    Corrected,
    QueuePage,
    Withheld,
    PostAction,
    Ranked,
    Communities,
]


def _definitions(types: list[type], prefix: str) -> Document:
    _, document = TypeAdapter.json_schemas(
        [(type_, "validation", TypeAdapter(type_)) for type_ in types],
        ref_template=prefix + "{model}",
    )
    return dict(document["$defs"])


def _reference(type_: type) -> Document:
    return {"$ref": COMPONENTS + type_.__name__}


def _info() -> Document:
    return {"title": "feedscore", "version": version("feedscore")}


def json_schema() -> Document:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "$defs": _definitions(ON_TOPICS, "#/$defs/")}


def asyncapi(settings: Settings) -> Document:
    delete = {"required": ["deleted"], "properties": {"deleted": {"const": True}}}
    tombstone = {"type": "null", "description": "A tombstone: the key's id is deleted."}
    topics = {"rejected": (settings.rejected_topic, "send", _reference(Rejected))}
    for kind in Kind:
        taken = [_reference(KINDS[kind].event), {"allOf": [_reference(Event), delete]}, tombstone]
        taken += [_reference(Vote)] * (kind == Kind.POSTS)
        given = [_reference(KINDS[kind].scored), tombstone]
        topics[kind.value] = settings.topic(kind), "receive", {"anyOf": taken}
        topics[f"{kind}Scored"] = settings.scored_topic(kind), "send", {"anyOf": given}
    topics["votes"] = settings.votes_topic, "receive", _reference(Vote)
    topics["ranked"] = settings.ranked_topic, "send", _reference(Ranked)
    topics["corrections"] = settings.corrections_topic, "receive", _reference(Correction)
    return {
        "asyncapi": "3.0.0",
        "info": _info(),
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": settings.kafka.split(",")[0], "protocol": "kafka"}},
        "channels": {
            name: {"address": topic, "messages": {name: {"payload": payload}}}
            for name, (topic, _, payload) in topics.items()
        },
        "operations": {
            name: {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, (_, action, _) in topics.items()
        },
        "components": {"schemas": _definitions(ON_TOPICS, COMPONENTS)},
    }


def _operation(summary: str, gives: Document, takes: Document | None = None) -> Document:
    def content(schema: Document) -> Document:
        return {"content": {"application/json": {"schema": schema}}}

    responses = {
        "200": {"description": "Done", **content(gives)},
        "default": {"description": "Refused, with the cause", **content(_reference(Error))},
    }
    body = {"requestBody": {"required": True, **content(takes)}} if takes else {}
    return {"summary": summary, "responses": responses, **body}


def _list_of(*schemas: Document) -> Document:
    return {"type": "array", "items": {"anyOf": list(schemas)}}


def _parameters(query: type[BaseModel]) -> Document:
    properties = query.model_json_schema()["properties"].items()
    return {
        "parameters": [{"name": name, "in": "query", "schema": its} for name, its in properties]
    }


def openapi() -> Document:
    feed = _operation("A page of a ranked feed", _reference(FeedPage))
    queue = _operation("The reviews that the model is least sure of", _reference(QueuePage))
    correct = _operation(
        "Hide or show a sentence or a review", _reference(Corrected), _reference(Correction)
    )
    mask = _operation(
        "Mask a page's reviews, with an answer for each",
        _list_of(_reference(ScoredReview), _reference(Withheld)),
        _list_of(_reference(Review)) | {"maxItems": MAX_EVENTS},
    )
    paths: Document = {
        "/v1/feed": {"get": feed | _parameters(FeedQuery)},
        "/v1/communities": {
            "get": _operation(
                "The active communities, and how well each is learnt", _reference(Communities)
            )
        },
        "/v1/posts/moderation": {
            "post": _operation(
                "Remove, restore, pin or unpin a post", _reference(Ranked), _reference(PostAction)
            )
        },
        "/v1/reviews/queue": {"get": queue | _parameters(QueueQuery)},
        "/v1/reviews/mask": {"post": mask | _parameters(MaskQuery)},
        "/v1/reviews/corrections": {"post": correct},
    }
    for kind in Kind:
        event, scored = _reference(KINDS[kind].event), _reference(KINDS[kind].scored)
        paths[f"/v1/{kind}/lookup"] = {
            "post": _operation(
                f"Stored {kind} in the order asked for; null where there is none",
                _list_of(scored, {"type": "null"}),
                _reference(Lookup),
            )
        }
        results = [scored, _reference(Deleted)]
        paths[f"/v1/{kind}/score"] = {
            "post": _operation(
                "Score one event or a list of them, and store nothing",
                {"anyOf": [*results, _list_of(*results, _reference(Error))]},
                {"anyOf": [event, _list_of(event) | {"maxItems": MAX_EVENTS}]},
            )
        }
    for path, summary in ("/livez", "Is no scorer wedged?"), ("/readyz", "Are events flowing?"):
        probe: Document = _operation(summary, _reference(Probe)) | {"security": []}
        probe["responses"]["503"] = probe["responses"]["200"] | {"description": "No"}
        paths[path] = {"get": probe}
    return {
        "openapi": "3.1.0",
        "info": _info(),
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": _definitions(OVER_HTTP, COMPONENTS),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
