from .agents.evaluate import Evaluation as Evaluation
from .agents.evaluate import evaluate as evaluate
from .agents.export import export as export
from .comparing.compare import compare as compare
from .comparing.episodes import read_episodes as read_episodes
from .comparing.result import Comparison as Comparison
from .domains.base import Domain as Domain
from .domains.base import PreparedData as PreparedData
from .monitoring.live_curve import LiveCurve as LiveCurve
from .planning.final_test import FinalTest as FinalTest
from .planning.final_test import final_test as final_test
from .planning.instances import Solution as Solution
from .planning.solve import solve as solve
from .runs.result import InputError as InputError
from .runs.result import RunError as RunError
from .runs.result import RunResult as RunResult
from .series.sweep import sweep as sweep
from .series.sweep_result import Sweep as Sweep
from .series.walk_forward import walk_forward as walk_forward
from .trading.backtest import Backtest as Backtest
from .trading.backtest import backtest as backtest
from .trading.signal import Signal as Signal
from .trading.signal import signal as signal
from .trading.strategy import AgentStrategy as AgentStrategy
from .training.automatic import train as train
from .training.launcher import Launcher as Launcher

__version__: str
