"""A Faust application with Faust's own defaults."""

import asyncio
import tempfile
import uuid

import faust


def run_agent(servers, topic, agent):
    """Run `agent(app, stream)` on a topic of JSON, until killed. No web server is started."""

    async def main(data_directory):
        name = f"bench-{uuid.uuid4().hex}"
        options = {"datadir": data_directory, "web_enabled": False, "topic_disable_leader": True}
        app = faust.App(name, broker=f"kafka://{servers}", **options)

        @app.agent(app.topic(topic, key_type=bytes))
        async def consume_stream(stream):
            await agent(app, stream)

        await app.start()
        await app.wait_until_stopped()

    with tempfile.TemporaryDirectory() as data_directory:
        asyncio.run(main(data_directory))
