"""A stock Faust agent that forwards each trade. Run as: echo.py SERVERS SOURCE TARGET."""

import sys

from faust_app import run_agent

servers, source, target = sys.argv[1:]


async def forward_trades(app, trades):
    topic = app.topic(target)
    async for count, trade in trades.enumerate():
        await topic.send(value=trade)
        if count == 0:
            print("echoing", flush=True)


run_agent(servers, source, forward_trades)
