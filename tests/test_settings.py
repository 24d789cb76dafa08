from pathlib import Path

from splitsecond.settings import EngineOverrides, EngineSettings, ModelChoice, Settings

NAMED = Settings(
    ModelChoice("a", "f32", mmproj=Path("a.gguf"), chat_template="{{ a }}"),
    EngineSettings(threads=3, exact=True, draft_model="small-a"),
)


def test_an_arm_and_the_picker_drop_the_same_settings_with_the_model():
    expected = Settings(ModelChoice("b"), EngineSettings(threads=3))
    assert EngineOverrides(model="b").apply(NAMED) == NAMED.with_model(ModelChoice("b")) == expected


def test_another_model_may_name_its_own_draft_model():
    changed = EngineOverrides(model="b", draft_model="small-b").apply(NAMED)
    assert changed.engine.draft_model == "small-b"


def test_another_quant_of_the_same_model_keeps_its_draft_model():
    changed = EngineOverrides(quant="Q4_0").apply(NAMED)
    assert (changed.model.quant, changed.model.mmproj) == ("q4_0", Path("a.gguf"))
    assert changed.engine == EngineSettings(threads=3, draft_model="small-a")
