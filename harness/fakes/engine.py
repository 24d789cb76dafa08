"""The base of the fake engines."""

from splitsecond.protocol.model import ModelInfo

MODEL = ModelInfo("Scripted", "Q8_0", "none", "CPU", 2, False, 8192)
