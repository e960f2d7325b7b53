"""What the source and the sink share: a consumer of one topic, and the sorting of its errors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from everview._errors import DataError, StorageError

if TYPE_CHECKING:
    from everview._connectors.kafka import Kafka

REQUEST_SECONDS = 10.0
CHUNK = 10_000

_LASTING = {
    KafkaError._INVALID_ARG,
    KafkaError._AUTHENTICATION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError._BAD_COMPRESSION,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.UNSUPPORTED_SASL_MECHANISM,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.INVALID_RECORD,
}
# librdkafka's own would stop fetching for a second whenever its queue is full, and would make a
# request wait half a second behind an idle fetch.
FETCHING = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}


def is_transient(error: Exception) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() not in _LASTING


class Client:
    """A consumer that is assigned its partitions, so it joins no group and never rebalances."""

    def __init__(self, kafka: Kafka, group: str, overrides: Mapping[str, Any]) -> None:
        self._kafka, self._topic = kafka, kafka.topic
        self._cause: KafkaError | None = None
        self._failure: KafkaError | None = None
        settings = {"group.id": group, "auto.offset.reset": "error", **FETCHING} | self.settings()
        settings |= {"enable.auto.commit": False, "enable.partition.eof": True, **overrides}
        self.consumer = Consumer(settings)

    def settings(self) -> dict[str, Any]:
        return self._kafka.settings | {"logger": self, "error_cb": self._note}

    def log(self, level: int, form: str, *parts: object) -> None:
        """Takes librdkafka's lines, which repeat what the job reports."""
        logging.getLogger("everview.connectors").debug("%s", self._kafka.blanked(form % parts))

    def _note(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._failure = self._failure or self._cause or error
        elif error.fatal() or error.code() in _LASTING:
            self._failure = error
        else:
            self._cause = error

    def require_sound(self) -> None:
        if self._failure:
            raise KafkaException(self._failure)

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.consumer.close()
            raise

    def connect(self, check_stop: Callable[[], None]) -> tuple[str | None, list[int]]:
        """The cluster's id and the topic's partitions, or a refusal without a long wait."""
        patience = 0.25
        while patience < REQUEST_SECONDS / 2:
            try:
                return self.layout(patience)
            except KafkaException as error:
                self.consumer.poll(0)
                self.require_sound()
                if error.args[0].code() not in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                    raise
            check_stop()
            patience *= 2
        return self.layout(REQUEST_SECONDS)

    def layout(self, patience: float = REQUEST_SECONDS) -> tuple[str | None, list[int]]:
        cluster = self.consumer.list_topics(self._topic, timeout=patience)
        topic = cluster.topics[self._topic]
        if topic.error is not None:
            if topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise StorageError(f'topic "{self._topic}" does not exist yet')
            raise KafkaException(topic.error)
        return cluster.cluster_id, sorted(topic.partitions)

    def starts(self, partitions: list[int]) -> dict[int, int]:
        return self._offsets_at(OFFSET_BEGINNING, partitions)

    def ends(self, partitions: list[int]) -> dict[int, int]:
        return self._offsets_at(OFFSET_END, partitions)

    def _offsets_at(self, time: int, partitions: list[int]) -> dict[int, int]:
        asked = self.places(dict.fromkeys(partitions, time))
        answers = checked(self.consumer.offsets_for_times(asked, timeout=REQUEST_SECONDS))
        return {each.partition: each.offset for each in answers}

    def places(self, offsets: Mapping[int, int], metadata: str = "") -> list[TopicPartition]:
        return [TopicPartition(self._topic, *each, metadata) for each in offsets.items()]

    def take(self, timeout: float, offsets: dict[int, int]) -> list[Message]:
        """The messages that have arrived, up to a chunk. Moves `offsets` past them."""
        messages = self.consumer.consume(CHUNK, 0)
        if not messages and timeout and (first := self.consumer.poll(timeout)) is not None:
            messages = [first, *self.consumer.consume(CHUNK - 1, 0)]
        self.require_sound()
        ends = []
        if any(map(Message.error, messages)):
            ends = [self._end_of_partition(each) for each in messages if each.error()]
            messages = [each for each in messages if not each.error()]
        last: dict[Any, Any] = dict(zip(map(Message.partition, messages), messages, strict=True))
        offsets |= {partition: message.offset() + 1 for partition, message in last.items()}
        # The end lies past any markers of transactions, which have offsets but are not messages.
        for partition, end in ends:
            offsets[partition] = max(offsets.get(partition, 0), end)
        return messages

    def _end_of_partition(self, notice: Any) -> tuple[int, int]:
        error = notice.error()
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise DataError(
                f'partition {notice.partition()} of topic "{self._topic}" no longer has the next '
                f"message: {error.str()}\n"
                'hint: To go on without what was deleted, give auto_offset_reset="earliest".'
            )
        if error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        return notice.partition(), notice.offset()


def checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    """A request about partitions can succeed as a whole, and fail for some."""
    for answer in answers:
        if answer.error is not None:
            raise KafkaException(answer.error)
    return answers
