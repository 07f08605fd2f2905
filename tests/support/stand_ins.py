"""Stand-ins for vLLM, Ollama and a server with only OpenAI's routes, written from their documentation."""

import json

from aiohttp import web

from structgen.engines.servers.client import PROBE
from tests.support.mock_sglang import MockServer, refusal


def instance(schema, bounds):
    """The simplest value of a schema. Without `bounds`, only its structure is followed."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema["type"]:
        case "object":
            return {name: instance(inner, bounds) for name, inner in schema["properties"].items()}
        case "array":
            return [instance(schema["items"], bounds)] * (schema.get("minItems", 0) if bounds else 0)
        case "integer":
            return schema.get("minimum", 0) if bounds else 0
    return "Hello" if not bounds else "2000-01-01" if "format" in schema else "a" * schema.get("minLength", 0)


class StandIn(MockServer):
    """`routes` maps a path to a function of the request's body. `bodies` holds those sent to be answered."""

    owner = "someone"
    base = "/v1"

    def __init__(self, models=("small",), *, constrains=True, bounds=True, **options):
        self.models, self.constrains, self.bounds = list(models), constrains, bounds
        self.routes = {f"{self.base}/models": self.listing, f"{self.base}/chat/completions": self.chat}
        super().__init__(**options)

    async def _route(self, call):
        if call.path not in self.routes:
            return self.unknown()
        found = self.routes[call.path](await call.json() if call.method == "POST" else None)
        return web.json_response(found) if isinstance(found, dict) else found

    def unknown(self):
        return refusal(404)

    def listing(self, _):
        return {"object": "list", "data": [{"id": name, "owned_by": self.owner} for name in self.models]}

    def write(self, body, schema):
        self.bodies.append(body)
        return json.dumps(instance(schema, self.bounds)) if schema and self.constrains else "Hello!"

    def chat(self, body):
        text = self.write(body, body.get("response_format", {}).get("json_schema", {}).get("schema"))
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop", "logprobs": None}
        return self.change({"model": self.models[0], "choices": [choice]})


class LmStudio(StandIn):
    def unknown(self):
        return web.json_response({"error": "Unexpected endpoint or method."})


class Gateway(StandIn):
    """Has its routes under another path, and refuses the parameters that OpenAI's newer models refuse."""

    base = ""

    def chat(self, body):
        if "max_tokens" in body:
            return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return refusal(400, "Unsupported parameter: 'logprobs'.") if "logprobs" in body else super().chat(body)


class Vllm(StandIn):
    """A token is a word of the prompt, or a character of the answer."""

    owner = "vllm"
    root = "/models/small"

    def __init__(self, *args, **options):
        super().__init__(*args, context=100, **options)
        self.routes |= {"/v1/completions": self.chat, "/tokenize": self.count, "/version": lambda _: {"version": "1"}}

    def listing(self, _):
        cards = super().listing(_)["data"]
        return {"data": [card | {"root": self.root, "max_model_len": self.context} for card in cards]}

    def count(self, body):
        text = body.get("prompt") or " ".join(message["content"] for message in body["messages"])
        return {"count": len(text.split()), "max_model_len": self.context}

    def chat(self, body):
        if self.count(body)["count"] + body["max_tokens"] > self.context:
            return refusal(400, "This model's maximum context length is 100 tokens.")
        text = self.write(body, None)
        if self.constrains and body.get("structured_outputs") == {"regex": PROBE}:
            text = PROBE
        choice = {"finish_reason": "stop", "stop_reason": body.get("stop", [None])[0]}
        if "messages" in body:
            scores = [{"token": one, "bytes": list(one.encode()), "logprob": -0.5} for one in text]
            choice |= {"message": {"content": text}, "logprobs": {"content": scores}}
        else:
            choice |= {"text": text, "logprobs": {"tokens": list(text), "token_logprobs": [-0.5] * len(text)}}
        return self.change({"choices": [choice]})


class Ollama(StandIn):
    owner = "library"
    version = "0.24.0"

    def __init__(self, models=("small:latest",), **options):
        super().__init__(models, **options)
        self.tag = {"digest": "a1"}
        self.routes["/api/version"] = lambda _: {"version": self.version}
        self.routes["/api/tags"] = lambda _: {"models": [{"name": name} | self.tag for name in self.models]}
        self.routes["/api/chat"] = self.routes["/api/generate"] = self.native

    def native(self, body):
        text = self.write(body, body.get("format"))
        return self.change({"message": {"content": text}, "response": text, "done_reason": "stop"})
