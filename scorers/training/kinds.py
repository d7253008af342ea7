"""The trainer for each kind."""

from scorers import Kind
from scorers.training import recipe, success

TRAINERS = {Kind.POSTS: recipe.train, Kind.REVIEWS: recipe.train, Kind.BOOKS: success.train}
