from streams.alerts.delivery_log import DeliveryLog, DeliveryRecord
from streams.redis import connect


def test_records_are_read_and_written_in_the_released_format(config):
    redis = connect(config.redis)
    key = f"probbot:{config.namespace}:alerts:ba7816bf8f01cfea"  # SHA-256 of "abc".
    redis.hset(key, "signal:a", b'{"at":1.5,"stands":true,"stake":0.25}')
    delivery_log = DeliveryLog(redis, config.namespace, "abc", lease_timeout=60)
    assert delivery_log.acquire_lease()
    assert redis.exists(f"{key}:lease")
    assert delivery_log.records == {"signal:a": DeliveryRecord(1.5, is_open=True, stake=0.25)}
    delivery_log.write({"signal:a": None, "health:kafka": DeliveryRecord(2.5, is_open=False)})
    assert redis.hgetall(key) == {b"health:kafka": b'{"at":2.5,"stands":false,"stake":0.0}'}
