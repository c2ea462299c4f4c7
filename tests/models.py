"""Builds reports of metered models, with figures that the test sets."""

from reports import report, save, stage

PASSES = 10


def module(name, kind, flops, params=0, **fields):
    return {
        "name": name,
        "stage": name.partition(".")[2] or name,
        "type": kind,
        "depth": name.count("."),
        "params": params,
        "flops": flops,
        "metered_flops": PASSES * flops,
        "calls_per_pass": 1,
    } | fields


def root(name, flops, params=0, **fields):
    counts = {"passes": PASSES, "metered_passes": PASSES, "items": 4 * PASSES}
    return module(name, name, flops, params, **counts | fields)


def transformer(path, act_ms=2, on_gpu=False, **fields):
    """Twelve blocks, each a product of 1 GFLOP in 1 ms and an activation; and a head of 3 GFLOP in 3 ms."""

    def timed(label, ms, *children):
        return stage(label, [ms] * PASSES, *children, gpu_ms=PASSES * ms / 4 if on_gpu else None)

    rows = [root("Net", 15e9, 15e6, **fields), module("Net.h", "ModuleList", 12e9, 12e6, calls_per_pass=0)]
    blocks = []
    for n in range(12):
        rows += [module(f"Net.h.{n}", "Block", 1e9, 1e6), module(f"Net.h.{n}.fc", "Linear", 1e9, 1e6)]
        rows += [module(f"Net.h.{n}.act", "GELU", 0)]
        blocks.append(timed(f"h.{n}", 1 + act_ms, timed(f"h.{n}.fc", 1), timed(f"h.{n}.act", act_ms)))
    rows.append(module("Net.head", "Linear", 3e9, 3e6))
    total_ms = 12 * (1 + act_ms) + 3
    stages = timed("handle", total_ms + 1, timed("Net", total_ms, *blocks, timed("head", 3)))
    return save(path, report(stages, model={"params": 15e6, "flops": 15e9, "modules": rows}))
