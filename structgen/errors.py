"""Everything a user can get wrong. Each message says what, where and the fix."""


class StructgenError(Exception):
    """The base of every error that structgen raises on purpose."""


class InputError(StructgenError):
    """Rows, a file, a prompt, a recipe or a setting that cannot be used."""


class SchemaError(InputError):
    """A schema or pattern that cannot be read or compiled."""


class LimitError(InputError):
    """A request past one of the operator's limits."""


class EngineError(StructgenError):
    """The engine cannot serve any row, so the run ends."""


class RowError(StructgenError):
    """One row cannot be answered; the run goes on."""


class StorageError(StructgenError):
    """The store or an output file cannot be read or written."""
