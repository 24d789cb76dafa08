"""A smaller model's greedy continuation, as a guess at the larger one's."""

from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.backend import Backend, BatchEntry, ComputeError
from splitsecond.worker.kv_cache.cached_prefix import common_prefix_length
from splitsecond.worker.spec_decode.acceptance_rate import AcceptanceRate
from splitsecond.worker.spec_decode.speculative_decoder import Proposal
from splitsecond.worker.spec_decode.step_costs import SIZES
from splitsecond.worker.tuning.threads import ThreadPolicy

BELIEF = 0.8
FADING_UNUSED = 0.995  # for each step, so that a model that was given up on gets another try
MAX_GUESS = SIZES[-2] - 1
FIRST_GUESS = 3  # it doubles after each that is right to its end
CATCH_UP = 64  # tokens of the prompt in one step
# It reads a prompt only for a reply that has gone on for about as long as that will take.
READ_PER_WRITTEN = 8


class DraftModel:
    """It has one sequence, so it serves a reply only while that is written alone."""

    def __init__(
        self, backend: Backend, tokens: int, token_ns: float, threads: ThreadPolicy, clock: Clock
    ) -> None:
        """`tokens` is how many both models know."""
        self.acceptance_rate = AcceptanceRate(BELIEF)
        self.token_ns = token_ns
        self.held: list[int] = []
        self._backend, self._known = backend, tokens
        self._threads, self._clock = threads, clock
        self._sampler = backend.sampler(SamplingParams(temperature=0), ())

    def can_follow(self, tokens: list[int], patience: int) -> bool:
        unread = tokens[common_prefix_length(self.held, tokens) :]
        has_room = len(tokens) + MAX_GUESS <= self._backend.cells
        return has_room and len(unread) <= patience and max(unread, default=0) < self._known

    def continuation(self, tokens: list[int], count: int) -> list[int]:
        """Empty, while it has the prompt to catch up on."""
        self._cut(min(common_prefix_length(self.held, tokens), len(tokens) - 1))
        unread = tokens[len(self.held) :]
        guessed: list[int] = []
        try:
            token = self._after(unread[:CATCH_UP])
            while len(unread) <= CATCH_UP and token < self._known:
                guessed.append(token)
                if len(guessed) == count:
                    break
                token = self._after([token])
        except ComputeError:  # the reply can do without
            self.forget()
        return guessed

    def forget(self) -> None:
        self._cut(0)

    def _cut(self, length: int) -> None:
        del self.held[self._backend.truncate(0, length) :]

    def _after(self, tokens: list[int]) -> int:
        started_ns, entry = self._clock(), BatchEntry(0, len(self.held), tokens, 1)
        rows = self._backend.decode([entry], self._threads.for_step(len(tokens)))
        assert rows, "nothing can abort it"
        self.held += tokens
        if len(tokens) == 1:
            self.token_ns += (
                min(self._clock() - started_ns, 2 * self.token_ns) - self.token_ns
            ) / 8
        return self._sampler.pick(rows[0])


class DraftModelProposer:
    def __init__(self, model: DraftModel) -> None:
        self._model = model
        self._steps = 0
        self._position = 0
        self._longest = FIRST_GUESS
        self._guess: list[int] = []

    def offer(self, tokens: list[int], *, is_alone: bool) -> Proposal | None:
        model, acceptance_rate = self._model, self._model.acceptance_rate
        acceptance_rate.fade(FADING_UNUSED)
        for guessed, token in zip(self._guess, tokens[self._position :], strict=False):
            acceptance_rate.note(was_right=guessed == token)
            if guessed != token:
                self._longest = FIRST_GUESS
                break
        else:
            self._longest = min(max(self._longest, 2 * len(self._guess) + 1), MAX_GUESS)
        self._guess, self._steps = [], self._steps + 1
        if not (is_alone and model.can_follow(tokens, CATCH_UP + READ_PER_WRITTEN * self._steps)):
            return None
        return Proposal([acceptance_rate.chance] * self._longest, model.token_ns)

    def guess(self, tokens: list[int], count: int) -> list[int]:
        self._position, self._guess = len(tokens), self._model.continuation(tokens, count)
        return self._guess
