"""Kafka and Redis in containers, with their ports on loopback."""

from contextlib import closing

from streams.local.jars import KAFKA_VERSION
from streams.local.kafka import LocalKafka, build_broker_settings
from streams.local.ports import LOOPBACK, reserve_free_port
from streams.local.redis import LocalRedis


def is_docker_available():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def run_kafka():
    port = reserve_free_port()
    settings = build_broker_settings(f"0.0.0.0:{port}", f"{LOOPBACK}:9093") | {
        "advertised.listeners": f"CLIENT://{LOOPBACK}:{port}",
    }
    container = _build_container(f"apache/kafka:{KAFKA_VERSION}", port, LocalKafka.ready_line)
    for name, value in settings.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    with container:
        yield f"{LOOPBACK}:{port}"


def run_redis():
    port = reserve_free_port()
    container = _build_container("redis:8", port, LocalRedis.ready_line)
    with container.with_command(f"redis-server --port {port} --appendonly yes"):
        yield f"redis://{LOOPBACK}:{port}/0"


def _build_container(image, port, ready_line):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    container = DockerContainer(image)
    container.ports[str(port)] = (LOOPBACK, port)  # with_bind_ports takes no address.
    return container.waiting_for(LogMessageWaitStrategy(ready_line.decode()))
