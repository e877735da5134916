"""What makes the library a course: profiles, the notebooks' helper, and the runner."""

NOTICE = "For teaching only. Not for clinical use."


class NotebookFailed(Exception):
    """Says which notebook, which cell and why."""


class TablesMoved(ValueError):
    """Lists what differs from the committed tables."""
