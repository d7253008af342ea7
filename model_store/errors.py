"""The root of the errors that feedscore reports in one line, with no traceback."""


class FeedscoreError(Exception):
    """The user can put this right, and the message says how."""


class BundleError(FeedscoreError):
    """A model bundle is missing, damaged or too new."""
