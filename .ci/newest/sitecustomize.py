"""Makes it an error for our packages to use anything deprecated, in every process of a run.

Python imports this file at start-up when it is on PYTHONPATH. PYTHONWARNINGS takes no patterns.
"""

import warnings

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module=r"(a3c|envs|launcher)(\.|$)")
