from . import algorithms as algorithms
from . import estimators as estimators
from .api import distill as distill
from .api import resume as resume
from .api import train as train
from .comparison.comparison import compare as compare
from .controllers.controller import Policy as Policy
from .controllers.policy_file import load as load
from .errors import TrainingError as TrainingError
from .errors import UserError as UserError
from .evaluation.evaluator import Evaluator as Evaluator
from .evaluation.fused.vector_env import make_vec as make_vec
from .exporters import export as export
from .exporters.sympy import to_sympy as to_sympy
from .exporters.torch import to_torch as to_torch
from .playback.replay import replay as replay
from .run import Run as Run
from .sweeps.sweep import sweep as sweep
from .tasks.batched import BatchedTask as BatchedTask
from .tasks.batched import uniform as uniform
from .tasks.equations.numpy_task import NumpyTask as NumpyTask
from .tasks.mujoco.mujoco_task import MujocoTask as MujocoTask
from .tasks.robots.arms.reach import Reach as Reach
from .tasks.robots.hover import Hover as Hover
from .tasks.robots.walk import Walk as Walk
from .trees.forest import Forest as Forest

__version__: str
