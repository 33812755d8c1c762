import contextlib
import multiprocessing

import psutil
import pytest

from launcher.cluster.fork_server import ForkServer


@pytest.mark.slow
@pytest.mark.parametrize("fault", [psutil.Process.suspend, psutil.Process.kill])
def test_sent_descriptors_stay_open_until_the_server_answers_or_is_given_up_on(fault):
    with contextlib.closing(ForkServer(uses_gpus=False, idle_limit_secs=0.5)) as server:
        [process] = (p for p in multiprocessing.active_children() if p.name == "fork server")
        fault(psutil.Process(process.pid))
        fork = server.start("worker 0")
        assert not any(end.closed for end in fork.sent_ends)
        with pytest.raises(EOFError):
            fork.receive_pid()
        assert all(end.closed for end in fork.sent_ends)
        assert not server.is_usable()
