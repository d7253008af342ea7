"""Settings: flags first, then FEEDSCORE_* variables."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, create_model
from pydantic_settings import BaseSettings, SettingsConfigDict

import scorers
from model_store.store import ModelStore
from scorers import Device, Kind, MaskStyle
from scorers.events.parsing import cause_of
from scorers.posts.ranking import Ranking
from streams.errors import SettingsError

if TYPE_CHECKING:
    from scorers.scorer import LiveState, Scorer

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,240}$")]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Seconds = Annotated[int, Field(gt=0, le=10**9)]

USUAL_PORT = 6066
OWN_VARIABLE = re.compile(r"FEEDSCORE_(?!(\w+_)?SERVICE_|PORT$|(\w+_)?PORT_\d)", re.IGNORECASE)
"""Kubernetes adds the others for a service that is named feedscore."""
OF_EACH_KIND: dict[str, tuple[Any, str | None, str]] = {
    "topic": (Topic, "{kind}", "Topic to read."),
    "fields": (str, "", "Your names for our fields: ours=yours,ours=yours."),
    "model": (str, "default", "A name, name@version or a bundle's folder."),
    "shadow_model": (str | None, None, "A candidate to score beside it."),
}

if TYPE_CHECKING:
    KindSettings = BaseSettings
else:
    KindSettings = create_model(
        "KindSettings",
        __base__=BaseSettings,
        **{
            f"{kind}_{name}": (type_, Field(usual and usual.format(kind=kind), description=about))
            for name, (type_, usual, about) in OF_EACH_KIND.items()
            for kind in Kind
        },
    )


class Settings(KindSettings):
    model_config = SettingsConfigDict(env_prefix="FEEDSCORE_", env_ignore_empty=True, frozen=True)

    kafka: str = Field("127.0.0.1:9092", description="Bootstrap servers, with commas.")
    kafka_security: Annotated[
        Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] | None, AnyCase
    ] = Field(None, description="By default, TLS as soon as there is a login or a certificate.")
    kafka_ca_file: Path | None = Field(None, description="Trust this in place of the system's.")
    kafka_cert_file: Path | None = Field(None, description="A client certificate, as PEM.")
    kafka_key_file: Path | None = Field(None, description="Its key, unless that file holds it.")
    kafka_key_password: SecretStr | None = Field(None, description="Opens the key.")
    kafka_sasl_mechanism: Annotated[
        Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam"], AnyCase
    ] = Field("plain", description="How to log in.")
    kafka_username: str | None = Field(None, description="The SASL user.")
    kafka_password: SecretStr | None = Field(None, description="The SASL password.")
    kafka_oauth_url: str | None = Field(None, description="Where OAUTHBEARER's tokens come from.")
    kafka_oauth_scope: str | None = Field(None, description="The scope to ask for.")
    kafka_aws_region: str | None = Field(None, description="For MSK, unless its name shows it.")
    schema_registry: SecretStr | None = Field(None, description="A URL, with any login in it.")
    output_format: Annotated[Literal["json", "avro"], AnyCase] = Field(
        "json", description="Of scored events and ranks."
    )
    group: str = Field("feedscore", description="Consumer group.")
    kinds: str = Field(",".join(Kind), description="What this worker scores, with commas.")
    votes_topic: Topic = Field("votes", description="Running totals of posts, if it exists.")
    votes_fields: str = Field("", description="Your names for a vote's fields.")
    rejected_topic: Topic = Field("feedscore.rejected", description="For what cannot be scored.")
    max_message_bytes: int = Field(1_000_000, ge=16_384, description="Unless a topic allows less.")

    redis: SecretStr = Field(
        SecretStr("redis://127.0.0.1:6379"), description="Of a server, a cluster or Sentinels."
    )
    redis_prefix: str = Field("feedscore:", description="What every key starts with.")
    ttl_seconds: Seconds = Field(7 * 86_400, description="Life of everything in Redis.")
    feed_size: int = Field(1000, gt=0, description="Most posts in a feed.")
    feed_half_life_seconds: Seconds = Field(6 * 3600, description="Age that halves a post's rank.")
    feed_max_age_seconds: Seconds = Field(7 * 86_400, description="Age at which a post leaves.")
    vote_half_life_seconds: Seconds = Field(5400, description="Age that halves a vote's weight.")
    learning: bool = Field(True, description="Learn each community from its votes.")
    label_age_seconds: Seconds = Field(12 * 3600, description="Age at which votes are a label.")

    device: Device = Field(Device.AUTO, description="Where the models run.")
    threads: int | None = Field(None, gt=0, description="CPU threads for a large model.")
    models: str | None = Field(None, description="Your own models: a folder, or an s3:// URL.")
    encoder: Path | None = Field(None, description="The books' encoder, in place of a download.")
    shadow_share: float = Field(0.1, ge=0, le=1, description="Of ids, that the candidate scores.")
    processes: int = Field(1, gt=0, le=1024, description="Workers to run on this machine.")
    cpus: str = Field(
        "", pattern=r"^(\d{1,4}(-\d{1,4})?(,|$))*$", description="Pin to these: 0-3,8."
    )

    threshold: float | None = Field(None, ge=0, le=1, description="Hide from this probability.")
    mask_style: MaskStyle = Field(MaskStyle.PLACEHOLDER, description="How masks are written.")
    hide_out_of_scope: bool = Field(True, description="Hide what the model cannot read.")

    http_host: str = Field("127.0.0.1", description="Any but loopback needs a token.")
    http_port: int | None = Field(None, ge=0, le=65535, description="6066, or any free port.")
    http_token: SecretStr | None = Field(None, description="What HTTP clients must present.")
    log_format: Annotated[Literal["text", "json"], AnyCase] = Field(
        "text", description="Of the log."
    )
    wedged_seconds: float = Field(120, gt=0, description="A scorer stuck so long is wedged.")
    # Kubernetes kills 30 s after SIGTERM.
    drain_seconds: float = Field(25, gt=0, description="The most that stopping may take.")

    @classmethod
    def read(cls, **flags: Any) -> "Settings":
        try:
            settings = cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise SettingsError(f"wrong setting: {cause_of(error)}") from None
        if not {name.strip() for name in settings.kinds.split(",")} <= set(Kind):
            raise SettingsError(f"kinds is {settings.kinds!r}: choose from {', '.join(Kind)}")
        if settings.output_format == "avro" and not settings.schema_registry:
            raise SettingsError("output_format is avro, which needs FEEDSCORE_SCHEMA_REGISTRY")
        names = [*settings.topics, settings.votes_topic]
        if len(set(names)) < len(names):
            raise SettingsError(f"each topic needs a name of its own: {', '.join(names)}")
        return settings

    @classmethod
    def unknown_variables(cls) -> Iterator[str]:
        """Describe each FEEDSCORE_* variable that is no setting."""
        real = [f"FEEDSCORE_{name.upper()}" for name in cls.model_fields]
        for name in os.environ:
            if name.upper() not in real and OWN_VARIABLE.match(name):
                [nearest] = difflib.get_close_matches(name.upper(), real, 1, 0)
                yield f"{name} is no setting, and is ignored; did you mean {nearest}?"

    def topic(self, kind: Kind) -> str:
        return str(getattr(self, f"{kind}_topic"))

    def scored_topic(self, kind: Kind) -> str:
        return f"{self.topic(kind)}.scored"

    def shadow_topic(self, kind: Kind) -> str:
        return f"{self.topic(kind)}.shadow"

    @property
    def ranked_topic(self) -> str:
        return f"{self.topic(Kind.POSTS)}.ranked"

    @property
    def learning_topic(self) -> str:
        return f"{self.topic(Kind.POSTS)}.learning"

    @property
    def ranking(self) -> Ranking:
        return Ranking(
            self.feed_half_life_seconds, self.vote_half_life_seconds, self.label_age_seconds
        )

    @property
    def max_post_age(self) -> int:
        """A feed must not outlive the entries that it lists."""
        return min(self.feed_max_age_seconds, self.ttl_seconds)

    @property
    def corrections_topic(self) -> str:
        return f"{self.topic(Kind.REVIEWS)}.corrections"

    @property
    def decisions_topic(self) -> str:
        return f"{self.topic(Kind.REVIEWS)}.decisions"

    @property
    def served(self) -> list[Kind]:
        return [kind for kind in Kind if kind in self.kinds]

    @property
    def outputs(self) -> list[str]:
        return [*map(self.scored_topic, self.served), self.rejected_topic]

    @property
    def topics(self) -> list[str]:
        return [*map(self.topic, self.served), *self.outputs]

    def model(self, kind: Kind) -> str:
        return str(getattr(self, f"{kind}_model"))

    def shadow_model(self, kind: Kind) -> str | None:
        return getattr(self, f"{kind}_shadow_model")

    @property
    def model_store(self) -> ModelStore:
        return ModelStore(self.models)

    def fields(self, kind: str) -> dict[str, str]:
        written = getattr(self, f"{kind}_fields")
        pairs = [[name.strip() for name in pair.split("=")] for pair in written.split(",") if pair]
        if any(len(pair) != 2 or not all(pair) for pair in pairs):
            raise SettingsError(f"{kind}_fields is {written!r}: write it as ours=yours,ours=yours")
        return dict(pairs)

    def scorer(
        self,
        kind: Kind,
        model: str | None = None,
        live: "LiveState | None" = None,
        lazily: bool = False,
    ) -> "Scorer[Any]":
        return scorers.load(
            kind,
            model or self.model(kind),
            device=self.device,
            threads=self.threads,
            store=self.models,
            fields=self.fields(kind),
            threshold=self.threshold,
            mask_style=self.mask_style,
            hide_out_of_scope=self.hide_out_of_scope,
            encoder=self.encoder,
            live=live,
            lazily=lazily,
        )
