"""The real vision model, and pictures to show it."""

import asyncio
import io

import numpy as np
import pytest

from harness.pictures import VISION_MODEL, circle_png
from harness.server import pull
from splitsecond.attachments.picture import read_picture
from splitsecond.models.gguf_files import projector_beside
from splitsecond.worker.backend import BatchEntry
from splitsecond.worker.llama.context import LlamaContext
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.projector import LlamaProjector
from splitsecond.worker.llama.vocabulary import LlamaVocabulary


@pytest.fixture(scope="session")
def vision_model():
    return pull(VISION_MODEL, "q8_0")


@pytest.fixture(scope="session")
def vision_projector(vision_model):
    return projector_beside(vision_model)


def saved(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


class Viewer:
    """A model, its projector and a context, with no worker around them."""

    def __init__(self, model, projector, threads=2, cells=2048):
        self.model, self.threads = LlamaModel(model, lambda _done: None), threads
        self.vocabulary = LlamaVocabulary(self.model)
        self.projector = LlamaProjector(self.model, projector, threads, use_gpu=False)
        exact = self.model.quant == "F32"
        self.backend = LlamaContext(
            self.model, self.vocabulary, cells=cells, sequences=4, exact=exact
        )

    def read(self, parts, seq_id=0, count=0):
        """Prefill the parts. Return the sequence's new length, and the logits after its text."""
        logits = None
        for part in parts:
            if isinstance(part, list):
                [logits] = self.backend.decode([BatchEntry(seq_id, count, part, 1)], self.threads)
                count, logits = count + len(part), np.array(logits)
            else:
                encoded = self.projector.encode(part, lambda: False)
                self.backend.decode_image(
                    BatchEntry(seq_id, count, [-1] * part.tokens), encoded, self.threads
                )
                count += part.tokens
        return count, logits

    def ask(self, picture, question, max_tokens=24):
        """Ask about a picture in SmolVLM's format, and decode the answer greedily."""
        markers, tokenize = self.vocabulary.special_tokens, self.vocabulary.tokenize
        start, end = (markers[text].token for text in ("<|im_start|>", "<end_of_utterance>"))
        parts = [[start, *tokenize("User:")], *self.projector.cut(picture)]
        parts.append([*tokenize(question), end, *tokenize("\nAssistant:")])
        count, reply = self.backend.truncate(0, 0), []
        while len(reply) < max_tokens and not (reply and self.vocabulary.ends_turn(reply[-1])):
            count, logits = self.read(parts, count=count)
            reply.append(int(logits.argmax()))
            parts = [reply[-1:]]
        return b"".join(map(self.vocabulary.spelling, reply)).decode(errors="replace")


def circle(colour="red", size=256):
    return asyncio.run(read_picture("circle", circle_png(colour, (size, size))))
