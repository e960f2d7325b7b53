"""A Kafka topic as a source and as a sink, through confluent-kafka."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from everview._arguments import flattened, listed, require_choice
from everview._connectors.connector import Connector
from everview._connectors.ends import (
    Following,
    Publishing,
    Reader,
    Sink,
    Source,
    Writer,
    client_library,
)
from everview._errors import PlanError

if TYPE_CHECKING:
    from everview._connectors.events.values import Spelling

_SECRET_PARTS = ("password", "passphrase", "secret", "key.pem", "oauthbearer.config", "jaas")


def kafka(
    topic: str,
    bootstrap_servers: str | Sequence[str] | None = None,
    *,
    format: Literal["json", "debezium"] = "json",
    key: str | Sequence[str] | None = None,
    time_unit: Literal["ms", "us", "ns"] | None = None,
    decimals: Literal["string", "base64"] | None = None,
    **config: Any,
) -> Connector:
    """A topic, for `Database.follow` or `Database.publish`. It needs `everview[kafka]`.

    Args:
        format: Each message is a row as a JSON object, or a Debezium change event.
        key: The columns that make a sink's message keys, or the primary key of a table that a
            source creates.
        time_unit: As for `Table.apply`.
        decimals: As for `Table.apply`.
        config: librdkafka's settings, in which `_` may stand for `.`.
    """
    from everview._connectors.events.values import Spelling

    client_library("confluent_kafka", "kafka")
    require_choice("format", format, ("json", "debezium"))
    if not (isinstance(topic, str) and topic):
        raise PlanError("the topic must be a name")
    settings = {_dotted(name): value for name, value in config.items()}
    if bootstrap_servers:
        settings["bootstrap.servers"] = ",".join(flattened([bootstrap_servers]))
    if not settings.get("bootstrap.servers"):
        raise PlanError('ev.kafka needs bootstrap_servers, such as "localhost:9092"')
    spelling = Spelling(time_unit, decimals or ("string" if format == "json" else None))
    return Connector(Kafka(topic, format, listed(key), spelling, settings))


def _dotted(name: str) -> str:
    """Callbacks and the log's level are the settings whose real names have an underscore."""
    is_real = "." in name or name.endswith("_cb") or name == "log_level"
    return name if is_real else name.replace("_", ".")


class Kafka(Source, Sink):
    def __init__(
        self, topic: str, format: str, key: list[str], spelling: Spelling, settings: dict[str, Any]
    ) -> None:
        self.topic, self.format, self.spelling, self.settings = topic, format, spelling, settings
        self.unique_key = key
        # Not the servers: a list of them changes while the topic stays.
        group = settings.get("group.id")
        self.name = f"kafka {topic}" + (f" as {group}" if group else "")
        self.secrets = [
            str(value)
            for name, value in settings.items()
            if any(it in name for it in _SECRET_PARTS)
        ]

    def target(self, into: str | None) -> str:
        return into or self.topic

    def place(self) -> str:
        return f"kafka {self.topic} at {self.settings['bootstrap.servers']}"

    def is_transient(self, error: Exception) -> bool:
        from everview._connectors.kafka.client import is_transient

        return is_transient(error) or super().is_transient(error)

    def open_reader(self, following: Following) -> Reader:
        from everview._connectors.kafka.reader import TopicReader

        return TopicReader(self, following)

    def open_writer(self, publishing: Publishing) -> Writer:
        from everview._connectors.kafka.writer import TopicWriter

        return TopicWriter(self, publishing)
