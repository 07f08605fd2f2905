"""What HTTP to SGLang adds to the shared transport: requests have ids, by which they are aborted."""

import asyncio
import uuid
from contextlib import suppress

from structgen.engines.servers.client import Json
from structgen.engines.servers.http import FAULTS, Http
from structgen.engines.servers.refusals import Retryable
from structgen.engines.servers.replies import typed
from structgen.errors import EngineError, RowError


class SGLangHttp(Http):
    kind = "an SGLang server or router"

    def __init__(self, url: str, api_key: str | None = None) -> None:
        super().__init__(url, api_key)
        self.canary = ("/generate", {"text": "Hello", "sampling_params": {"max_new_tokens": 1, "temperature": 0}})
        self._aborts: set[asyncio.Task[None]] = set()

    async def flush_cache(self) -> bool:
        """Empty the radix and grammar caches. SGLang refuses while it has any request."""
        with suppress(*FAULTS):
            return (await self._send("POST", "/flush_cache", None, 60))[0].status == 200
        return False

    async def close(self) -> None:
        await asyncio.sleep(0)  # Lets cancelled requests start their aborts.
        await asyncio.gather(*self._aborts)
        await super().close()

    async def _attempt(self, route: str, body: Json, timeout: float) -> Json:
        rid = uuid.uuid4().hex
        try:
            return await super()._attempt(route, body | {"rid": rid}, timeout)
        except (asyncio.CancelledError, TimeoutError):
            # SGLang takes seconds to notice a closed connection. Behind the router, that is the only signal.
            abort = asyncio.create_task(self._abort(rid))
            self._aborts.add(abort)
            abort.add_done_callback(self._aborts.discard)
            raise

    def _check_finished(self, reply: Json) -> None:
        super()._check_finished(reply)
        reason = typed((reply.get("meta_info") or {}).get("finish_reason") or {}, dict)
        if reason.get("type") == "abort":
            raise Retryable(self._scrub(f"the server aborted it: {reason.get('message') or 'no reason given'}"))

    async def _abort(self, rid: str) -> None:
        with suppress(RowError, EngineError, *FAULTS):
            await self._exchange("POST", "/abort_request", {"rid": rid}, 2)
