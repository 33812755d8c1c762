import contextlib
import multiprocessing

import psutil
import pytest

from launcher.cluster.fork_server import ForkServer


@pytest.mark.slow
@pytest.mark.parametrize("fault", [psutil.Process.suspend, psutil.Process.kill])
def test_sent_descriptors_stay_open_until_the_server_answers_or_is_given_up_on(fault):
    others = set(multiprocessing.active_children())
    with contextlib.closing(ForkServer(uses_gpus=False, idle_limit_secs=0.5)) as server:
        [process] = set(multiprocessing.active_children()) - others
        fault(psutil.Process(process.pid))
        fork = server.start("worker 0")
        assert not any(end.closed for end in fork.sent_ends)
        with pytest.raises(EOFError):
            fork.receive_pid()
        assert all(end.closed for end in fork.sent_ends)
        assert not server.is_usable()
