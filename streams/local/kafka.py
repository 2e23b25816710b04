"""Apache Kafka as a local process."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from probbot.errors import ProbbotError
from streams.local.jars import ensure_kafka_jars
from streams.local.ports import LOOPBACK, reserve_free_port
from streams.local.process import Process
from streams.local.programs import JAVA
from streams.local.server import Server

_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ssXXX",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def build_broker_settings(client_address: str, controller_address: str) -> dict[str, str]:
    """Return the broker properties of a single-node cluster."""
    return {
        "listeners": f"CLIENT://{client_address},CONTROLLER://{controller_address}",
        "controller.quorum.voters": f"1@{controller_address}",
        "node.id": "1",
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "CLIENT",
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "transaction.state.log.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        # State is rebuilt from the input topics, so auto-created topics must not expire either.
        "log.retention.ms": "-1",
        "log.cleaner.dedupe.buffer.size": str(16 << 20),
    }


class LocalKafka(Server):
    """One broker that is its own KRaft controller. Its listener is named CLIENT."""

    name = "Kafka"
    ready_line = b"Kafka Server started"

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        settings: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        """`format_options` are passed to `kafka-storage format`, for example --add-scram."""
        super().__init__(directory, port, settings)
        self._format_options = format_options

    @property
    def servers(self) -> str:
        """The value for `kafka.servers`."""
        return f"{LOOPBACK}:{self.port}"

    def prepare_command(self) -> list[str]:
        java = JAVA.ensure_installed()
        java_command = [str(java), *_JAVA_OPTIONS, "-cp", ensure_kafka_jars(java)]
        data_directory = self.directory / "data"
        if not data_directory.exists():
            self._format_storage(java_command, data_directory)
        return [*java_command, "kafka.Kafka", self._write_properties(data_directory)]

    def _format_storage(self, java_command: list[str], data_directory: Path) -> None:
        """Format a staging directory and rename it, so an interruption leaves no partial data."""
        staging_directory = self.directory / "formatting"
        shutil.rmtree(staging_directory, ignore_errors=True)
        command = [
            *java_command,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={uuid.uuid4().hex[:22]}",
            f"--config={self._write_properties(staging_directory)}",
            *self._format_options,
        ]
        with Process("Kafka's storage tool", command, log=self.log) as tool:
            if tool.wait() != 0:
                raise ProbbotError(f"Kafka could not format its storage; see {self.log}")
        staging_directory.rename(data_directory)

    def _write_properties(self, data_directory: Path) -> str:
        """Write server.properties, and return its path."""
        defaults = build_broker_settings(self.servers, f"{LOOPBACK}:{reserve_free_port()}")
        settings = defaults | {"log.dirs": str(data_directory)} | self.settings
        path = self.directory / "server.properties"
        lines = (f"{name}={_escape_property(value)}\n" for name, value in settings.items())
        path.write_text("".join(lines))
        return str(path)


def _escape_property(value: str) -> str:
    r"""Escape all but printable ASCII, since Java reads a properties file as Latin-1.

    >>> print(_escape_property("/home/zoë"))
    /home/zo\u00eb
    """
    return "".join(
        character if " " <= character <= "~" and character != "\\" else _escape_utf16(character)
        for character in value
    )


def _escape_utf16(character: str) -> str:
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
