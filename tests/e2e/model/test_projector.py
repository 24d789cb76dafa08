"""The real vision model's projector."""

import pytest

from harness.pictures import circle_png
from splitsecond.errors import PlainError
from tests.support.vision import Viewer


@pytest.mark.slow
def test_the_real_model_names_a_shapes_colour(vision_model, vision_projector):
    viewer = Viewer(vision_model, vision_projector)
    for colour in ("red", "blue"):
        reply = viewer.ask(circle_png(colour), "What color is the circle?")
        assert colour in reply.lower()
        assert reply.endswith("<end_of_utterance>")


@pytest.mark.slow
def test_a_text_model_of_the_same_width_is_not_taken_for_its_own(q8_model, vision_projector):
    with pytest.raises(PlainError, match="projector of another model than SmolLM2"):
        Viewer(q8_model, vision_projector)
