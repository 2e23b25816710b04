"""The fixture file format, and conversion of Redis keys and directories to and from it.

A fixture is xz-compressed JSON in which each byte string is `{"$bytes": TEXT}`. TEXT is Latin-1,
not base64, so that the compressor finds the repetition between records.
"""

import json
import lzma
from pathlib import Path

FIXTURE_ROOT = Path(__file__).parent


def get_fixture_path(version, name):
    return FIXTURE_ROOT / f"v{version}" / f"{name}.json.xz"


def read_fixture(version, name):
    def decode_bytes(mapping):
        return mapping["$bytes"].encode("latin-1") if "$bytes" in mapping else mapping

    text = lzma.decompress(get_fixture_path(version, name).read_bytes())
    return json.loads(text, object_hook=decode_bytes)


def write_fixture(version, name, content):
    """Create a fixture file. Raises `FileExistsError` instead of replacing a released one."""
    text = json.dumps(content, default=lambda data: {"$bytes": data.decode("latin-1")})
    path = get_fixture_path(version, name)
    path.parent.mkdir(exist_ok=True)
    with lzma.open(path, "xt", preset=9 | lzma.PRESET_EXTREME) as file:
        file.write(text)


def dump_keys(client, namespace):
    """Return the Redis keys of `namespace` as `{name: {"type": ..., "value": ...}}`.

    Names have no `probbot:NAMESPACE:` prefix. Keys with a TTL are leases, and are omitted.
    """
    readers = {
        "string": client.get,
        "list": lambda key: client.lrange(key, 0, -1),
        "hash": lambda key: {field.decode(): data for field, data in client.hgetall(key).items()},
        "zset": lambda key: {member.decode(): score for member, score in client.zscan_iter(key)},
    }
    prefix = f"probbot:{namespace}:"
    keys = {}
    for key in sorted(client.scan_iter(f"{prefix}*", count=1000)):
        if client.ttl(key) == -1:
            key_type = client.type(key).decode()
            name = key.decode().removeprefix(prefix)
            keys[name] = {"type": key_type, "value": readers[key_type](key)}
    return keys


def restore_keys(client, namespace, keys):
    """Write the output of `dump_keys` to `namespace`."""
    writers = {
        "string": client.set,
        "list": lambda key, entries: client.rpush(key, *entries),
        "hash": lambda key, fields: client.hset(key, mapping=fields),
        "zset": client.zadd,
    }
    for name, entry in keys.items():
        writers[entry["type"]](f"probbot:{namespace}:{name}", entry["value"])


def dump_directory(directory):
    """Return `{relative path: content}` for all files in `directory`, hidden ones included."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def restore_directory(directory, files):
    """Write the output of `dump_directory` to `directory`."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
