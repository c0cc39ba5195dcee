#!/usr/bin/env python3
"""Times one exhaustive, verified tuning of examples/gemm.cu by benchfleet and by Kernel Tuner, with cold caches.

It also times a search of a quarter of the space, and scores its pick by Kernel Tuner's times.

Usage: compare_wall_time.py BENCHFLEET [opencl|cuda]
Requires kernel_tuner, and pyopencl or cupy.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

EXAMPLES_DIRECTORY = Path(__file__).resolve().parent.parent / "examples"
PARAMS = {"TILE_M": [32, 64], "TILE_N": [32, 64], "TILE_K": [8, 16, 32], "WORK_M": [4, 8], "WORK_N": [2, 4]}
SIZES = {"opencl": [256, 768], "cuda": [1024, 4096]}


def run_kernel_tuner(backend: str, size: int) -> None:
    import numpy as np
    from kernel_tuner import tune_kernel

    a, b = np.random.default_rng(1).random((2, size, size), dtype=np.float32)
    source = (
        (EXAMPLES_DIRECTORY / "gemm.cu")
        .read_text()
        .replace('#include "portable.h"', (EXAMPLES_DIRECTORY / "portable.h").read_text())
    )
    # Kernel Tuner reads the block size from block_size_x and block_size_y, so `restrictions` derives them from PARAMS.
    results, _ = tune_kernel(
        "gemm",
        source.replace("#pragma once", ""),
        (size, size),
        [a, b, np.zeros_like(a), *[np.int32(size)] * 3],
        PARAMS | {"block_size_x": [8, 16, 32], "block_size_y": [4, 8, 16]},
        restrictions=["block_size_x * WORK_N == TILE_N", "block_size_y * WORK_M == TILE_M"],
        grid_div_x=["TILE_N"],
        grid_div_y=["TILE_M"],
        answer=[None, None, a @ b, None, None, None],
        atol=size * 1e-4,
        lang="OpenCL" if backend == "opencl" else "CUPY",
        quiet=True,
    )
    passed = [result for result in results if isinstance(result["time"], float)]
    print(json.dumps({format_descriptor(result): result["time"] for result in passed}))


def format_descriptor(params: dict[str, object]) -> str:
    return " ".join(f"{name}={params[name]}" for name in PARAMS)


def write_workload(backend: str, size: int, directory: Path) -> Path:
    for name in ["gemm.cu", "portable.h"]:
        (directory / name).write_text((EXAMPLES_DIRECTORY / name).read_text())
    params_toml = "".join(f"{name} = {values}\n" for name, values in PARAMS.items())
    args_and_launches = (EXAMPLES_DIRECTORY / "gemm.toml").read_text().partition("[args]")[2]
    problem = f"m = {size}, n = {size}, k = {size}"
    path = directory / "gemm.toml"
    path.write_text(
        f'name = "gemm"\nsource.{backend} = "gemm.cu"\nproblems = [{{{problem}}}]\n'
        f"[params]\n{params_toml}[args]{args_and_launches}"
    )
    return path


def time_command(command: list[object], cache_directory: Path) -> tuple[float, Any]:
    """Runs `command`. Returns its wall time in seconds and its JSON output."""
    cache_variables = ["POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR"]
    env = os.environ | {name: str(cache_directory / name) for name in cache_variables}
    env.pop("BENCHFLEET_COORDINATOR", None)
    start_time = time.monotonic()
    process = subprocess.run(list(map(str, command)), env=env, stdout=subprocess.PIPE, check=True)
    return time.monotonic() - start_time, json.loads(process.stdout)


def compare_wall_time(benchfleet: str, backend: str = "opencl") -> None:
    for size in SIZES[backend]:
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            directory.chmod(0o755)
            kernel_tuner_seconds, times = time_command(
                [sys.executable, __file__, "--peer", backend, size], directory / "peer"
            )
            print(f"{size}^3, {len(times)} descriptors: Kernel Tuner {kernel_tuner_seconds:.1f} s", flush=True)
            for budget in [len(times), len(times) // 4]:
                data_directory = directory / f"data-{budget}"
                command = [benchfleet, "run", write_workload(backend, size, directory), "--budget", budget]
                seconds, report = time_command(
                    [*command, "--json", "--data-dir", data_directory], data_directory / "cache"
                )
                if report["trials"] != {"ok": budget}:
                    sys.exit(f"benchfleet's trials are {report['trials']}; expected {budget} successes")
                score = min(times.values()) / times[format_descriptor(report["picks"][0]["params"])]
                print(
                    f"  benchfleet, {budget} trials: {seconds:.1f} s, ratio {seconds / kernel_tuner_seconds:.2f}, "
                    f"{score:.3f} of the best speed",
                    flush=True,
                )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--peer", backend, size]:
            run_kernel_tuner(backend, int(size))
        case [_] | [_, "opencl" | "cuda"]:
            compare_wall_time(*sys.argv[1:])
        case _:
            sys.exit(__doc__)
