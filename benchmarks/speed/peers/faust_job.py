"""A stock Faust agent that only parses."""

from faust_app import run_agent
from job_runtime import SERVERS, TOPIC, TRADE_COUNT, JobTimer


async def count_trades(_, trades):
    timer, count = JobTimer(), 0
    async for trade in trades:
        if not timer.is_started:
            timer.start()
        count += "price" in trade
        if count == TRADE_COUNT:
            timer.report_and_exit()


run_agent(SERVERS, TOPIC, count_trades)
