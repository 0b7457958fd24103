"""The compiled names of `fastrl.agents.toolkit`."""

from fastrl_kernels.compiler.diagnostics import AgentError
from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index, rarely
from fastrl_kernels.compiler.jit import records
from fastrl_kernels.components.arms import Arms
from fastrl_kernels.components.backward_induction import BackwardInduction
from fastrl_kernels.components.beta_posteriors import BetaPosteriors
from fastrl_kernels.components.confidence_sets import BernsteinSets, KLSets, L1Sets
from fastrl_kernels.components.envelope import Envelope
from fastrl_kernels.components.exploration import ExploringQTable
from fastrl_kernels.components.extended_value_iteration import ExtendedValueIteration
from fastrl_kernels.components.model_solver import ModelSolver
from fastrl_kernels.components.models import EmpiricalModel, EstimatedModel
from fastrl_kernels.components.optimistic_planner import OptimisticPlanner
from fastrl_kernels.components.posterior import Posterior, SampledMDP
from fastrl_kernels.components.priority_queue import PriorityQueue
from fastrl_kernels.components.q_table import QTable
from fastrl_kernels.components.schedules import StepSize, UpdateSchedule
from fastrl_kernels.components.stages import StageModel, StageTable
from fastrl_kernels.components.synchronous_table import SynchronousTable
from fastrl_kernels.components.traces import EligibilityTraces
from fastrl_kernels.components.value_iteration import ValueIteration
from fastrl_kernels.random.generator import Random

__all__ = [
    "AgentError",
    "Arms",
    "BackwardInduction",
    "BernsteinSets",
    "BetaPosteriors",
    "EligibilityTraces",
    "EmpiricalModel",
    "Envelope",
    "EstimatedModel",
    "ExploringQTable",
    "ExtendedValueIteration",
    "KLSets",
    "L1Sets",
    "ModelSolver",
    "OptimisticPlanner",
    "Posterior",
    "PriorityQueue",
    "QTable",
    "Random",
    "SampledMDP",
    "StageModel",
    "StageTable",
    "StepSize",
    "SynchronousTable",
    "UpdateSchedule",
    "ValueIteration",
    "check_interrupt",
    "index",
    "rarely",
    "records",
]
