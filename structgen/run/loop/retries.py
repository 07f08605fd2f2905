"""What to change when a row is asked again."""

from dataclasses import replace

from structgen.engines.base import Cell, Request
from structgen.job import Job
from structgen.job.outcome import Outcome
from structgen.records import digest
from structgen.run.loop.flights import Flight
from structgen.sampling import Sampling

_RETRY_TEMPERATURE = 0.7
# A row that repeats another is asked again this often, each time a little hotter.
MAX_REPEATS = 10
_REPEAT_TEMPERATURE, _REPEAT_STEP = 1.0, 0.05


def after_failure(job: Job, flight: Flight, outcome: Outcome | None, round_: int) -> Request | None:
    """A changed request that may do better, or None. `round_` counts the run's retries of its failed rows."""
    first, last = flight.first, flight.request
    # Free text that ran to its limit is what the user asked for.
    if outcome is None or outcome.status == "valid" or outcome.final or last.grammar is None:
        return None
    if flight.tries - flight.repeats > job.retries:
        return None
    sampling = last.sampling
    if outcome.status == "truncated":
        sampling = replace(sampling, max_new_tokens=min(2 * sampling.max_new_tokens, job.limits.max_new_tokens))
        if last is first and sampling != last.sampling and not round_:
            return last._replace(sampling=sampling)
    # Room alone did not help, or the answer broke a rule: leave the path that the model took.
    prompt = first.prompt
    if outcome.status == "invalid" and prompt.turns is not None:
        prompt = prompt._replace(
            parts=(*prompt.parts, Cell(f"\n\nAn earlier answer was refused. {outcome.error:.500}"))
        )
    return last._replace(prompt=prompt, sampling=_resampled(sampling, _RETRY_TEMPERATURE, round_))


def after_repeat(flight: Flight, round_: int) -> Request:
    """The taken value is not shown, since a small model would copy it."""
    temperature = _REPEAT_TEMPERATURE + _REPEAT_STEP * (flight.repeats - 1)
    return flight.first._replace(sampling=_resampled(flight.request.sampling, temperature, round_))


def told(flight: Flight, outcome: Outcome) -> Outcome:
    """The outcome with what it took to get it."""
    if flight.tries == 1:
        return outcome
    return outcome._replace(warnings=(*outcome.warnings, _warning(flight)), sampled=not flight.request.sampling.greedy)


def _warning(flight: Flight) -> str:
    first, last = flight.first, flight.request
    changes = [
        f"{key} {getattr(last.sampling, key):g}"
        for key in ("max_new_tokens", "temperature")
        if getattr(last.sampling, key) != getattr(first.sampling, key)
    ]
    if last.prompt != first.prompt:
        changes.append("the error added to the prompt")
    return f"Asked {flight.tries} times, the last with {' and '.join(changes) or 'a new sample'}."


def _resampled(sampling: Sampling, temperature: float, round_: int) -> Sampling:
    seed = sampling.sampling_seed
    return replace(
        sampling,
        temperature=max(sampling.temperature, temperature),
        top_k=-1 if sampling.top_k == 1 else sampling.top_k,
        sampling_seed=None if seed is None else int.from_bytes(digest(seed, round_)[:4]),
    )
