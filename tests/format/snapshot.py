"""The checkpoint of one finished worker, as a JSON file of base64 Redis values.

Run `python -m tests.format.snapshot` once for each new format. It never replaces an existing file.
"""

import base64
import json
import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import redis

from probbot.events.encode import encode_json_lines
from probbot.history.simulate import preset, simulate
from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis
from streams.worker.metadata import FORMAT
from tests.command_line import CommandLine

SNAPSHOT_DIRECTORY = Path(__file__).parent


def _encode_base64(data):
    return base64.b64encode(data).decode()


def _read_key(client, key):
    key_type = client.type(key)
    if key_type == b"hash":
        return {name.decode(): _encode_base64(value) for name, value in client.hgetall(key).items()}
    return (
        [*map(_encode_base64, client.lrange(key, 0, -1))]
        if key_type == b"list"
        else _encode_base64(client.get(key))
    )


def restore_snapshot(client, prefix, keys):
    for name, value in keys.items():
        if isinstance(value, dict):
            client.hset(prefix + name, mapping={k: base64.b64decode(v) for k, v in value.items()})
        elif isinstance(value, list):
            client.rpush(prefix + name, *map(base64.b64decode, value))
        else:
            client.set(prefix + name, base64.b64decode(value))


def main():
    simulation = simulate(
        preset("demo", events=400, days=40, trades_per_event=5, slope=4, cut_off=True)
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalKafka(Path(directory, "kafka")) as kafka,
        LocalRedis(Path(directory, "redis")) as server,
        redis.Redis.from_url(server.url) as client,
    ):
        variables = {"PROBBOT_KAFKA__SERVERS": kafka.servers, "PROBBOT_REDIS__URL": server.url}
        variables["PROBBOT_MODEL__FEATURES"] = '["price", "taker", "category"]'
        pq.write_table(simulation.trades, Path(directory, "t.parquet"))
        pq.write_table(simulation.resolutions, Path(directory, "r.parquet"))
        with closing(CommandLine(directory, variables)) as cli:
            cli.run("replay", "t.parquet", "r.parquet", "--namespace", "live", check=True)
            cli.run("worker", "--until-idle", check=True)
            lines = cli.run("signals", "--until-idle", "--json", check=True).stdout.splitlines()
        signals = [json.loads(line) for line in lines]
        withdrawn_ids = {signal["withdraws"] for signal in signals}
        names = sorted(key.decode().removeprefix("probbot:live:") for key in client.scan_iter())
        snapshot = {
            "standing": [
                signal
                for signal in signals
                if signal["status"] == "open" and signal["id"] not in withdrawn_ids
            ],
            "trades": len(simulation.trades),
            "last_trade": json.loads(encode_json_lines(simulation.trades[-1:])[0]),
            "keys": {name: _read_key(client, f"probbot:live:{name}") for name in names},
        }
    with (SNAPSHOT_DIRECTORY / f"state-{FORMAT}.json").open("x") as file:
        json.dump(snapshot, file, indent=0)


if __name__ == "__main__":
    main()
