"""The experiments, by name."""

from splitsecond.lab.experiment import Experiment
from splitsecond.lab.experiments.agent import Agent
from splitsecond.lab.experiments.arms import Arms
from splitsecond.lab.experiments.depth import Depth
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.experiments.load import Load
from splitsecond.lab.experiments.prefill import Prefill
from splitsecond.lab.experiments.versus import Versus

EXPERIMENTS: dict[str, type[Experiment]] = {
    experiment.name: experiment
    for experiment in (Ladder, Arms, Prefill, Depth, Load, Versus, Agent)
}
