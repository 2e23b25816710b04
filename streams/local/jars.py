"""The jars of Apache Kafka, downloaded by Maven."""

import os
import shutil
import ssl
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from probbot.errors import ProbbotError
from streams.local.cache import fetch_once, get_cache_directory
from streams.local.process import Process
from streams.local.programs import MAVEN

KAFKA_VERSION = "4.2.2"
"""4.3.0 to 4.4.0 can lose a transaction's commit in a restart, after which no later record of that
partition is readable (KAFKA-20734)."""

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>probbot</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def ensure_kafka_jars(java: Path) -> str:
    """Return the broker's class path, downloading the jars into the cache if necessary."""
    return str(fetch_once(f"kafka-{KAFKA_VERSION}", partial(_download_jars, java)) / "*")


def _download_jars(java: Path, output_directory: Path) -> None:
    work_directory = output_directory / "maven"
    work_directory.mkdir()
    (work_directory / "pom.xml").write_text(_POM)
    command = [
        str(MAVEN.ensure_installed()),
        "--batch-mode",
        "--strict-checksums",
        f"--file={work_directory / 'pom.xml'}",
        f"-Dmaven.repo.local={work_directory / 'repository'}",
        f"-DoutputDirectory={output_directory}",
        _COPY_GOAL,
    ]
    environment = dict(os.environ)
    if java.is_relative_to(get_cache_directory()):
        environment["JAVA_HOME"] = str(java.resolve().parent.parent)
        command += _export_trust_store(work_directory / "trust.p12")
    log = work_directory / "maven.log"
    with Process("Maven", command, log=log, environment=environment) as maven:
        if maven.wait() != 0:
            raise ProbbotError(f"Maven could not fetch Kafka; check the network, and see {log}")
    shutil.rmtree(work_directory)


def _export_trust_store(path: Path) -> list[str]:
    """Write the system's CA certificates to `path`, and return the JVM options that use them.

    The JDK from conda-forge has its own trust store, which lacks the CA of a TLS proxy.
    """
    certificates = []
    for index, der in enumerate(ssl.create_default_context().get_ca_certs(binary_form=True)):
        # Some old roots violate RFC 5280: cryptography warns now and will raise in future.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificate = x509.load_der_x509_certificate(der)
            certificates.append(pkcs12.PKCS12Certificate(certificate, str(index).encode()))
    if not certificates:
        return []
    path.write_bytes(pkcs12.serialize_java_truststore(certificates, NoEncryption()))
    return [f"-Djavax.net.ssl.trustStore={path}", "-Djavax.net.ssl.trustStoreType=PKCS12"]
