"""Settings: flags first, then FEEDSCORE_* variables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

import scorers
from scorers import Device, Kind
from scorers.events import cause_of
from streams.errors import SettingsError

if TYPE_CHECKING:
    from scorers.reviews import Cache
    from scorers.scorer import Scorer


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEEDSCORE_", env_ignore_empty=True, frozen=True)

    kafka: str = "127.0.0.1:9092"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    group: str = "feedscore"
    device: Device = Device.AUTO
    threads: PositiveInt | None = None
    posts_model: str = "default"
    reviews_model: str = "default"
    models: Path | None = None
    ttl_seconds: Annotated[int, Field(gt=0, le=10**9)] = 7 * 86_400
    max_message_bytes: Annotated[int, Field(ge=100_000)] = 1_000_000

    @classmethod
    def read(cls, **flags: Any) -> "Settings":
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise SettingsError(f"wrong setting: {cause_of(error)}") from None

    def scorer(
        self, kind: Kind, model: str | None = None, cache: "Cache | None" = None
    ) -> "Scorer[Any]":
        return scorers.load(
            kind,
            model or getattr(self, f"{kind}_model"),
            device=self.device,
            threads=self.threads,
            store=self.models,
            cache=cache,
        )
