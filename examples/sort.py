"""Sorts numbers in runs, merges the runs, and writes the timings, a counter and a verdict to BENCHFLEET_RESULT."""

import heapq
import json
import os
import random
import sys
import time
from pathlib import Path

count, run_length = map(int, sys.argv[1:])
numbers = [random.random() for _ in range(count)]

start_ns = time.perf_counter_ns()
runs = [sorted(numbers[start : start + run_length]) for start in range(0, count, run_length)]
merge_start_ns = time.perf_counter_ns()
merged = list(heapq.merge(*runs))
end_ns = time.perf_counter_ns()

result = {
    "samples": [{"total_ns": end_ns - start_ns, "kernel_ns": [merge_start_ns - start_ns, end_ns - merge_start_ns]}],
    "counters": {"numbers": count},
    "verdict": "pass" if merged == sorted(numbers) else "fail",
}
Path(os.environ["BENCHFLEET_RESULT"]).write_text(json.dumps(result))
