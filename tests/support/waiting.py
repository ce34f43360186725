import time


def wait_for(condition, seconds=90, explain=lambda: "", every=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not true after {seconds} s.\n{explain()}")
        time.sleep(every)
    return value
