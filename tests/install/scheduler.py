"""A stand-in for the scheduler that `spaces` asks for a GPU, with the routes of its `zero/api.py`."""

from aiohttp import web

from tests.support.mock_sglang import MockServer


class Scheduler(MockServer):
    """`calls_left` holds each visitor's quota, by their token. `charged` lists the token of every call granted."""

    def __init__(self, **calls_left):
        self.calls_left, self.charged = calls_left, []
        super().__init__()

    async def _route(self, call):
        if call.path != "/schedule":
            return web.json_response({})
        token = call.query.get("token")
        if not self.calls_left.get(token):
            return web.json_response({"left": 3, "wait": 3600}, status=429)
        self.calls_left[token] -= 1
        self.charged.append(token)
        return web.json_response({"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "allowed"})
