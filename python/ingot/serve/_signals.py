"""How the command is told to stop."""

import signal

SIGNALS = (signal.SIGTERM, signal.SIGINT)


def interrupt_once() -> None:
    """The first signal raises `KeyboardInterrupt`. Later ones must not cut the draining and the cleaning up short."""

    def interrupt(*_: object) -> None:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in SIGNALS:
        signal.signal(number, interrupt)
