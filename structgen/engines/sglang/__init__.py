"""SGLang, reached in three ways through one client."""

from structgen.engines.sglang.caller import adopt
from structgen.engines.sglang.child import launch

__all__ = ["adopt", "launch"]
