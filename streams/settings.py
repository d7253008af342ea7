"""Settings: flags first, then FEEDSCORE_* variables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

import scorers
from scorers import Device, Kind, MaskStyle
from scorers.parsing import cause_of
from streams.errors import SettingsError

if TYPE_CHECKING:
    from scorers.judging import Cache
    from scorers.scorer import Scorer

REJECTED_TOPIC = "feedscore.rejected"

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,240}$", description="Topic to read.")]
Seconds = Annotated[int, Field(gt=0, le=10**9)]
Model = Annotated[str, Field(description="A name, name@version or a bundle's folder.")]
Fields = Annotated[str, Field(description="Your names for our fields: ours=yours,ours=yours.")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEEDSCORE_", env_ignore_empty=True, frozen=True)

    kafka: str = Field("127.0.0.1:9092", description="Bootstrap servers, with commas.")
    group: str = Field("feedscore", description="Consumer group.")
    posts_topic: Topic = "posts"
    reviews_topic: Topic = "reviews"
    max_message_bytes: int = Field(1_000_000, ge=100_000, description="What the broker accepts.")

    redis: SecretStr = Field(SecretStr("redis://127.0.0.1:6379"), description="Redis URL.")
    ttl_seconds: Seconds = Field(7 * 86_400, description="Life of everything in Redis.")
    feed_size: int = Field(1000, gt=0, description="Most posts in a feed.")
    feed_half_life_seconds: Seconds = Field(6 * 3600, description="Age that halves a post's rank.")
    feed_max_age_seconds: Seconds = Field(7 * 86_400, description="Age at which a post leaves.")

    device: Device = Field(Device.AUTO, description="Where the models run.")
    threads: int | None = Field(None, gt=0, description="CPU threads for a large model.")
    models: Path | None = Field(None, description="The folder of your own models.")
    posts_model: Model = "default"
    reviews_model: Model = "default"
    posts_fields: Fields = ""
    reviews_fields: Fields = ""

    threshold: float | None = Field(None, ge=0, le=1, description="Hide from this probability.")
    mask_style: MaskStyle = Field(MaskStyle.PLACEHOLDER, description="How masks are written.")
    hide_out_of_scope: bool = Field(True, description="Hide what the model cannot read.")

    http_host: str = Field("127.0.0.1", description="Any but loopback needs a token.")
    http_port: int | None = Field(None, ge=0, le=65535, description="6066, or any free port.")
    http_token: SecretStr | None = Field(None, description="What HTTP clients must present.")
    wedged_seconds: float = Field(120, gt=0, description="Scoring for so long fails the probes.")

    @classmethod
    def read(cls, **flags: Any) -> "Settings":
        try:
            settings = cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise SettingsError(f"wrong setting: {cause_of(error)}") from None
        if len(set(settings.topics)) < len(settings.topics):
            raise SettingsError(f"each topic needs a name of its own: {', '.join(settings.topics)}")
        return settings

    def topic(self, kind: Kind) -> str:
        return str(getattr(self, f"{kind}_topic"))

    def scored_topic(self, kind: Kind) -> str:
        return f"{self.topic(kind)}.scored"

    @property
    def topics(self) -> list[str]:
        return [*map(self.topic, Kind), *map(self.scored_topic, Kind), REJECTED_TOPIC]

    def fields(self, kind: Kind) -> dict[str, str]:
        written = getattr(self, f"{kind}_fields")
        pairs = [[name.strip() for name in pair.split("=")] for pair in written.split(",") if pair]
        if any(len(pair) != 2 or not all(pair) for pair in pairs):
            raise SettingsError(f"{kind}_fields is {written!r}: write it as ours=yours,ours=yours")
        return dict(pairs)

    def scorer(
        self, kind: Kind, model: str | None = None, cache: "Cache | None" = None
    ) -> "Scorer[Any]":
        return scorers.load(
            kind,
            model or getattr(self, f"{kind}_model"),
            device=self.device,
            threads=self.threads,
            store=self.models,
            fields=self.fields(kind),
            threshold=self.threshold,
            mask_style=self.mask_style,
            hide_out_of_scope=self.hide_out_of_scope,
            cache=cache,
        )
