"""The text that calibrated methods run the model on: a little of the manual that comes with Python."""

from pydoc_data.topics import topics

TOPICS = ["assignment", "exceptions", "import", "objects", "specialnames", "strings", "types", "with"]


def passages() -> list[str]:
    """One passage for each topic, of a few hundred tokens."""
    return [" ".join(topics[topic].split())[:1200] for topic in TOPICS]
