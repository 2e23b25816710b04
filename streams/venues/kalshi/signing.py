"""Signing requests with a Kalshi API key."""

import base64
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from probbot.errors import InvalidInput
from streams.venues.core.timestamps import read_clock


class ApiKey:
    """A key id and its RSA or Ed25519 private key."""

    def __init__(self, key_id: str, key_file: Path) -> None:
        try:
            private_key = load_pem_private_key(key_file.expanduser().read_bytes(), password=None)
        except OSError as error:
            # The message omits `key_file`, which a user may have set to the key itself by mistake.
            raise InvalidInput(f"feed.kalshi.key_file cannot be read: {error.strerror}") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private_key = None
        if not isinstance(private_key, rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey):
            raise InvalidInput(
                "feed.kalshi.key_file must contain an RSA or Ed25519 private key as unencrypted PEM"
            )
        self._key_id = key_id.strip()
        if not (self._key_id.isascii() and self._key_id.isprintable()):
            raise InvalidInput("feed.kalshi.key_id must be the key's id, one line of ASCII")
        self._private_key = private_key

    def sign_request(self, method: str, path: str) -> dict[str, str]:
        """Return the authentication headers for a request. `path` excludes the query string."""
        timestamp_ms = str(read_clock() // 1000)
        message = f"{timestamp_ms}{method}{path}".encode()
        if isinstance(self._private_key, rsa.RSAPrivateKey):
            pss_padding = padding.PSS(padding.MGF1(SHA256()), padding.PSS.DIGEST_LENGTH)
            signature = self._private_key.sign(message, pss_padding, SHA256())
        else:
            signature = self._private_key.sign(message)
        return {
            "KALSHI-ACCESS-KEY": self._key_id,
            "KALSHI-ACCESS-TIMESTAMP": timestamp_ms,
            "KALSHI-ACCESS-SIGNATURE": base64.b64encode(signature).decode(),
        }
