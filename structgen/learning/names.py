"""What the user has said about each choice of a field: its name, and any description of it."""

import re
from typing import Any

from structgen.job import Job
from structgen.records import OutputField
from structgen.schema.fields import alternatives, json_schema

_MEANS = r"[\"'`*]*\s*(?::|=|\(|->|→|\s[-–—]\s|\s(?:means|is for|if|when)\s)"


def choice_names(job: Job, field: OutputField) -> dict[Any, list[str]]:
    """For each value, the texts that say what it stands for. True, a number or null may have none."""
    if entries := job.lists.get(field.name):
        names: dict[Any, list[str]] = {value: _spoken(names) for value, names in entries.names.items()}
    else:
        values = (False, True) if field.kind == "boolean" else field.choices
        described = _descriptions(job, field)
        names = {value: _spoken([value] * isinstance(value, str) + described.get(value, [])) for value in values}
    return names | {None: []} if field.nullable else names


def _spoken(names: list[str]) -> list[str]:
    """With identifiers as words, and without codes such as "2512" where there is something better."""
    spaced = [re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_+", " ", name).strip() for name in names]
    return [name for name in spaced if re.search(r"[^\W\d]{2}", name)] or names


def _descriptions(job: Job, field: OutputField) -> dict[Any, list[str]]:
    """From a JSON Schema's `const`s, and from lines such as "billing: invoices and refunds" anywhere in the job."""
    root = json_schema(job.schema.model, "serialization") if job.schema.model else {}
    schema: Any = root
    for key in field.path:
        schema = next(one for one in alternatives(schema, root) if "properties" in one)["properties"][key]
    options = list(alternatives(schema, root))
    found: dict[Any, list[str]] = {}
    for option in options:
        if "const" in option and len(options) > 1 + field.nullable:
            found[option["const"]] = [str(option[key]) for key in ("title", "description") if option.get(key)]
    spelt = {str(value).casefold(): value for value in field.choices}
    longest_first = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
    heading = re.compile(rf"(?:^|[.;,:)]\s)[\s\d.)*•\"'`-]*?({longest_first}){_MEANS}", re.IGNORECASE)
    texts = [str(one.get("description", "")) for one in (root, schema, *options)] + [job.template.text, job.system]
    for line in (line for text in dict.fromkeys(texts) if spelt for line in text.splitlines() if "{{" not in line):
        _, *parts = heading.split(line)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            if name.casefold() in spelt and (text := text.strip(" *.,;)")):
                found.setdefault(spelt[name.casefold()], []).append(text)
    return found
