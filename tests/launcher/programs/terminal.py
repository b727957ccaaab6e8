"""Runs a command on a terminal, types Ctrl-C once it is ready, ends it with SIGTERM and prints what it wrote."""

import os
import pty
import signal
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
written = b""


def read_until(text):
    global written
    while text not in written:
        written += os.read(terminal, 4096)


read_until(b"ready")
# While gputap is stopped the program takes its own SIGINT, so a second one could not merge with it.
os.kill(pid, signal.SIGSTOP)
os.waitpid(pid, os.WUNTRACED)
os.write(terminal, b"\x03")
read_until(b"got 2")
os.kill(pid, signal.SIGCONT)
os.kill(pid, signal.SIGTERM)
read_until(b"no GPU call")
print(written.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
