import asyncio
import random

from structgen.compiler.grammar import Grammar
from structgen.engines.sglang.grammars import BYTES_PER_CHARACTER, GrammarGate
from tests.support.mock_sglang import request


class Server:
    """Keeps every regex, and notes the most that it ever held."""

    def __init__(self, characters, cores=64):
        self.gate = GrammarGate(cores, characters * BYTES_PER_CHARACTER, self.flush)
        self.cache, self.running = set(), []
        self.flushes = self.most_cached = self.most_running = 0

    async def flush(self):
        for _ in range(3):
            assert not self.running
            await asyncio.sleep(0)
        self.cache.clear()
        self.flushes += 1

    async def ask(self, regex, steps=3):
        async with self.gate.admit(request("a", Grammar(regex, regex) if regex else None)):
            self.cache.add(regex)
            self.running.append(regex)
            self.most_cached = max(self.most_cached, sum(map(len, self.cache)))
            self.most_running = max(self.most_running, len(self.running))
            try:
                for _ in range(steps):
                    await asyncio.sleep(0)
            finally:
                self.running.remove(regex)
        return regex

    def answer(self, regexes):
        async def all_at_once():
            return await asyncio.gather(*map(self.ask, regexes))

        return asyncio.run(all_at_once())


def test_one_regex_for_all_rows_is_never_held_back_however_long():
    server = Server(100)
    server.answer(["a" * 1000] * 50)
    assert (server.flushes, server.most_running) == (0, 50)


def test_few_long_grammars_wait_at_once():
    server = Server(10**9, cores=2)
    regexes = [str(row) * 900_000 for row in range(6)]
    assert server.answer(regexes) == regexes
    assert (server.flushes, server.most_running) == (0, 2)


def test_the_cache_stays_within_its_budget_while_rows_come_and_are_cancelled():
    server, chance = Server(200), random.Random(1)

    async def traffic():
        tasks = []
        for row in range(600):
            regex = chance.choice(["", "shared", f"{row:020}", f"{row // 3:040}"])
            tasks.append(asyncio.create_task(server.ask(regex, chance.randrange(20))))
            if chance.random() < 0.2:
                chance.choice(tasks[-30:]).cancel()
            await asyncio.sleep(0)
        await asyncio.wait(tasks, timeout=60)
        return [task.result() for task in tasks if not task.cancelled()]

    assert len(asyncio.run(traffic())) > 450
    assert server.most_cached <= 200
    assert server.flushes > 20
