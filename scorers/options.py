"""The choices that users make by name."""

from enum import StrEnum
from typing import Literal

Markup = Literal["reddit", "discord", "goodreads", "bbcode", "html", "anilist", "lemmy", "none"]


class Kind(StrEnum):
    POSTS = "posts"
    REVIEWS = "reviews"
    BOOKS = "books"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"


class MaskStyle(StrEnum):
    PLACEHOLDER = "placeholder"
    REDDIT = "reddit"
    DISCORD = "discord"
    GOODREADS = "goodreads"
    BBCODE = "bbcode"
    HTML = "html"
