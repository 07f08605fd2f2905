"""SGLang, reached in three ways through one client."""

from structgen.engines.sglang.caller import adopt
from structgen.engines.sglang.child import launch
from structgen.engines.sglang.server import connect

__all__ = ["adopt", "connect", "launch"]
