"""Threads, child processes, memory, and the host program's own sessions."""

import ctypes
import gc
import multiprocessing
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapeful as sf
from shapeful import op
from shapeful.engines import compile_model
from shapeful.runtime.execution import kernels

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
LARGE = sf.ones((1024, 1024))


def resident_megabytes():
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def thread_count():
    return len(os.listdir("/proc/self/task"))


def changing_calls(seed, count, clearing=False):
    """Four calls a turn, with ever new shapes, literals and attributes."""
    chance = random.Random(seed)
    for turn in range(count // 4):
        shape = [chance.randint(1, 30 if turn % 500 else 120) for _ in range(2)]
        x = sf.tensor(np.full((*shape, chance.randint(1, 4 if turn % 500 else 60)), -1, "f"))
        alpha, offset = chance.randint(1, 16 if turn % 20 else 5000), chance.randint(0, 10**6)
        y = op.Reshape(op.Neg(op.LeakyRelu(x, alpha=alpha)) + offset, (shape[0], -1))
        assert y.shape == y.numpy().shape == (shape[0], x.size // shape[0])
        assert y.numpy()[-1, -1] == alpha + offset
        if clearing and turn % 40 == 0:
            sf.clear_cache()


def in_threads(first_seed, count, clearing=False):
    with ThreadPoolExecutor(8) as pool:
        seeds = range(first_seed, first_seed + 8)
        list(pool.map(lambda seed: changing_calls(seed, count // 8, clearing), seeds))


def test_threads_while_the_cache_is_cleared():
    in_threads(0, 4000, clearing=True)


@on_linux
@pytest.mark.slow
def test_a_million_calls_leave_memory_and_threads_flat():
    def allocated_megabytes():
        class Statistics(ctypes.Structure):
            _fields_ = (("counts", ctypes.c_size_t * 10),)

        mallinfo2 = ctypes.CDLL(None).mallinfo2
        mallinfo2.restype = Statistics
        _, _, _, _, mapped, _, _, in_heaps, _, _ = mallinfo2().counts
        return (mapped + in_heaps) >> 20

    in_threads(0, 200_000)
    resident, allocated = resident_megabytes(), allocated_megabytes()
    for part in range(1, 6):
        in_threads(8 * part, 200_000)
        # The free space in glibc's per-thread arenas grows by about 100 MB before it levels off.
        assert resident_megabytes() < resident + 150
        assert allocated_megabytes() < allocated + 20
        assert thread_count() < 20 + kernels.MAX_OPEN[True] * os.cpu_count()


@on_linux
def test_large_calls_keep_no_memory_and_few_threads():
    sf.clear_cache()
    memory, threads = resident_megabytes(), thread_count()
    for alpha in range(60):
        op.LeakyRelu(LARGE, alpha=alpha)
    assert resident_megabytes() < memory + 60
    assert thread_count() <= threads + kernels.MAX_OPEN[True] * os.cpu_count()
    sf.clear_cache()
    assert thread_count() <= threads


def work_in_child(x):
    return (x @ x[:, :64])[0, 0], op.RandomUniform(shape=(4,))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_child_processes(method):
    work_in_child(LARGE)
    with multiprocessing.get_context(method).Pool(1) as pool:
        product, noise = pool.apply_async(work_in_child, (LARGE,)).get(120)
    assert product.item() == 1024
    assert noise.tolist() != work_in_child(LARGE)[1].tolist()


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_program_outlives_two_forks():
    program = compile_model(sf.op_model("Neg", LARGE))

    def run(depth):
        if depth:
            child = multiprocessing.get_context("fork").Process(target=run, args=(depth - 1,))
            child.start()
            child.join(60)
            assert child.exitcode == 0
        assert program.run({"input_0": LARGE.numpy()})[0].max() == -1

    run(2)


def test_the_hosts_own_sessions_are_unaffected():
    import onnxruntime

    model, feeds = sf.op_model("Neg", LARGE), {"input_0": LARGE.numpy()}
    before = onnxruntime.InferenceSession(model)
    op.Neg(LARGE)
    sf.clear_cache()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    for session in (before, onnxruntime.InferenceSession(model, options)):
        assert session.run(None, feeds)[0].max() == -1
