"""A real Kafka with TLS and SASL, and a real Redis with TLS and a password."""

from contextlib import contextmanager

import trustme
from cryptography.hazmat.primitives import serialization

from streams.local.kafka import LocalKafka
from streams.local.ports import LOOPBACK, reserve_free_port
from streams.local.redis import LocalRedis
from tests.shared_servers import run_disposable

USER = "ada"
KAFKA_PASSWORD = "kafka-s3cret/%40:"
REDIS_PASSWORD = "redis-s3cret/%40:"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@contextmanager
def run_secure_servers(directory):
    """Run both servers, and yield the PROBBOT_* variables that connect to them."""
    write_certificates(directory)
    with (
        run_disposable(build_redis(directory)) as redis,
        run_disposable(build_kafka(directory)) as kafka,
    ):
        yield {
            "PROBBOT_KAFKA__SERVERS": kafka.servers,
            "PROBBOT_KAFKA__CONNECT_TIMEOUT": "60",
            "PROBBOT_KAFKA__TLS": "true",
            "PROBBOT_KAFKA__CA_FILE": str(directory / "ca.pem"),
            "PROBBOT_KAFKA__SASL": "SCRAM-SHA-512",
            "PROBBOT_KAFKA__USERNAME": USER,
            "PROBBOT_KAFKA__PASSWORD": KAFKA_PASSWORD,
            "PROBBOT_REDIS__URL": redis.url.replace("redis:", "rediss:"),
            "PROBBOT_REDIS__CA_FILE": str(directory / "ca.pem"),
            "PROBBOT_REDIS__PASSWORD": REDIS_PASSWORD,
        }


def write_certificates(directory):
    """Write ca.pem and server.pem (a key and a certificate for 127.0.0.1)."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    server = authority.issue_cert(LOOPBACK)
    # Kafka reads keys in PKCS #8 only.
    key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (directory / "server.pem").write_bytes(key + server.cert_chain_pems[0].bytes())


def build_kafka(directory):
    jaas_key = "listener.name.client.{}.sasl.jaas.config".format
    plain_module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    scram_module = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "listener.security.protocol.map": "CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(directory / "server.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(directory / "ca.pem"),
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        jaas_key("plain"): (
            f'{plain_module} username="{USER}" password="{KAFKA_PASSWORD}"'
            f' user_{USER}="{KAFKA_PASSWORD}";'
        ),
        jaas_key("scram-sha-256"): scram_module,
        jaas_key("scram-sha-512"): scram_module,
    }
    users = [
        f'--add-scram={name}=[name={USER},password="{KAFKA_PASSWORD}"]' for name in MECHANISMS[1:]
    ]
    return LocalKafka(directory / "kafka", settings=settings, format_options=users)


def build_redis(directory):
    port = reserve_free_port()
    settings = {
        "port": "0",
        "tls-port": str(port),
        "tls-cert-file": str(directory / "server.pem"),
        "tls-key-file": str(directory / "server.pem"),
        "tls-auth-clients": "no",
        "requirepass": REDIS_PASSWORD,
    }
    return LocalRedis(directory / "redis", port, settings)
