"""Running a node as a process: logging, Ctrl-C and the exit status."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from rsa_ros.errors import RsaError
from rsa_ros.tuning import tune_process


class _ToRos(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of code.
        if record.levelno >= logging.ERROR:
            get_logger("rsa_ros").error(self.format(record))
        elif record.levelno >= logging.WARNING:
            get_logger("rsa_ros").warning(self.format(record))
        else:
            get_logger("rsa_ros").info(self.format(record))


def _interrupt(*_: Any) -> None:
    # A terminal and `ros2 launch` each send one; the second must not break the clean-up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def run(body: Callable[[], None]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    sys.setswitchinterval(0.0005)  # A finished frame must not wait 5 ms for the interpreter.
    tune_process()
    log = logging.getLogger("rsa_ros")
    log.addHandler(_ToRos())
    log.setLevel(logging.INFO)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        body()
    except KeyboardInterrupt:
        pass
    except (RsaError, OSError) as error:
        log.error("%s", error)
        return 1
    finally:
        rclpy.try_shutdown()
    return 0
