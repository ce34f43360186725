"""Real daemon processes that skip start-up, by being forked from one that has done it."""

import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


def _become_command(arguments, log, env, prepare):
    from stream_logit.cli.main import main

    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(env)
    sys.argv = ["stream-logit", *arguments]
    if prepare:
        prepare()
    main()


class Forked:
    """As much of Popen as the tests use. `prepare` runs in the child first."""

    def __init__(self, arguments, log, env, prepare):
        work = (arguments, log, env, prepare)
        self._process = _context.Process(target=_become_command, args=work, daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.wait = self._process.kill, self._process.join

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)
