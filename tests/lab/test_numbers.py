import pytest

from splitsecond.errors import PlainError
from splitsecond.lab.experiments.arms import Arms
from splitsecond.lab.experiments.depth import Depth
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.experiments.load import Load
from splitsecond.lab.experiments.prefill import Prefill

EXPERIMENT_BY_CHOICE = {"sizes": Ladder, "depths": Depth, "chunks": Prefill}


@pytest.mark.parametrize(
    ("name", "typed", "numbers"),
    [
        ("sizes", "64, 1,024", (64, 1024)),
        ("sizes", "64,1,024", (64, 1024)),
        ("sizes", "64,128", (64, 128)),
        ("sizes", "512,128,256", (512, 128, 256)),
        ("sizes", "512,1,536", (512, 1536)),
        ("sizes", "128; 1.024; 1.500;", (128, 1024, 1500)),
        ("sizes", "128, 1 024, 1\u202f500", (128, 1024, 1500)),
        ("sizes", "128 256 1,500 2'500", (128, 256, 1500, 2500)),
        ("sizes", "512, 16,384, 131,072", (512, 16384, 131072)),
        ("sizes", " 64 128\n256 ", (64, 128, 256)),
        ("depths", "0,256,512", (0, 256, 512)),
        ("depths", "0, 1,024, 8,192", (0, 1024, 8192)),
        ("depths", "1,000", (1000,)),
        ("depths", "1.000", (1000,)),
        ("chunks", "8,32,128,512", (8, 32, 128, 512)),
        ("chunks", "8,128, 512", (8, 128, 512)),
        ("chunks", "1,128,512", (1, 128, 512)),
        ("chunks", "32, 1,024", (32, 1024)),
    ],
)
def test_a_list_is_read_as_it_was_meant(name, typed, numbers):
    assert getattr(EXPERIMENT_BY_CHOICE[name].of({name: typed}), name) == numbers


@pytest.mark.parametrize(
    ("name", "typed", "reason"),
    [
        ("depths", "8,192", 'Write "8; 192" or "8192"'),
        ("depths", "0,512,1,536,768", "two ways"),
        ("chunks", "1,500", 'Write "1; 500" or "1500"'),
        ("sizes", "64,128, 256", 'Write "64128; 256" or "64; 128; 256"'),
        ("sizes", "128, 32", 'at least 64, not "32".$'),
        ("sizes", "32,128,512", 'not "32"'),
        ("sizes", "16,256", 'not "16"'),
        ("sizes", "32 128", 'not "32"'),
        ("sizes", "128, 1k", 'not "1k"'),
    ],
)
def test_a_doubtful_or_wrong_list_is_refused_with_the_cause(name, typed, reason):
    with pytest.raises(PlainError, match=reason):
        EXPERIMENT_BY_CHOICE[name].of({name: typed})


def test_a_single_number_may_group_its_thousands():
    experiment = Load.of(
        {"prompt_tokens": "1,024", "ttft_limit": "2,000.5", "reply_tokens": "1 000"}
    )
    assert (experiment.prompt_tokens, experiment.ttft_limit, experiment.reply_tokens) == (
        1024,
        2000.5,
        1000,
    )
    assert Arms.of({"arm": "context=4,096,threads=1"}).arm == ("context=4096, threads=1",)
