"""A container image on which an env lives."""

from orchestrator.config.values import Model


class Image(Model):
    path: str
    """Absolute, with its links as the user gave them: a centre's `latest.sif` may move on."""
    identity: str
    """The same for a copy, and different for another image at the same path."""
    stamp: str = ""
    """What a job computes again, to see that the image was not replaced while it queued."""
    launcher: tuple[str, ...] = ()
    """The words that start Apptainer. They need no module."""
    folders: tuple[str, ...] = ()
    """The host's folders that every command sees inside, at the same paths."""
    binds: tuple[str, ...] = ()
    """The site's binds that have a destination or options, as Apptainer takes them."""
