"""Side-by-side timing, shared by the benchmarks."""

import math
import time


def measure_best_time(function, duration=0.5, min_calls=3, warm_up=True):
    """The minimum time of repeated calls in seconds, after one call to warm up."""
    if warm_up:
        function()
    times = []
    stop = time.perf_counter() + duration
    while len(times) < min_calls or time.perf_counter() < stop:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_interleaved(*functions, rounds=3, duration=0.1, idle_seconds=0.15):
    """The minimum time of each function. Interleaving spreads varying machine load over all.

    `idle_seconds` lets one library's threads stop spinning before the next is timed.
    """
    best = [math.inf] * len(functions)
    for round_index in range(rounds):
        for index, function in enumerate(functions):
            if round_index < 2 or best[index] < 0.5:
                time.sleep(idle_seconds)
                best[index] = min(
                    best[index], measure_best_time(function, duration, min_calls=1, warm_up=False)
                )
    return best


def print_table(header, rows):
    """Print a Markdown table, as the docs show it."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
