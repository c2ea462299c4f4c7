"""Writes TORCH_TRACE logs as PyTorch's formatter does, for cases that no real run gives on demand."""

import gzip
import hashlib
import json

from harness import mip, shared


def record(kind, body=None, payload=None, id=(0, 0), pid=100, **envelope):
    line = {kind: {} if body is None else body, **envelope}
    if id:
        line = {**line, "frame_id": id[0], "frame_compile_id": id[1], "attempt": envelope.get("attempt", 0)}
    if payload is not None:
        payload = payload if isinstance(payload, str) else json.dumps(payload, indent=0)
        line["has_payload"] = hashlib.md5(payload.encode()).hexdigest()
    lines = [] if payload is None else payload.split("\n")
    header = f"V0102 03:04:05.678000 {pid} torch/_dynamo/utils.py:1] {json.dumps(line)}\n"
    return header + "".join(f"\t{text}\n" for text in lines)


def artifact(name, payload, **options):
    return record("artifact", {"name": name, "encoding": "string"}, payload, **options)


def compiled(function="forward", seconds=1.0, inside="", metrics=None, **options):
    """The records of one whole compile, around those in `inside`."""
    figures = {
        "co_name": function,
        "co_filename": "/srv/model.py",
        "co_firstlineno": 3,
        "graph_op_count": 2,
        "entire_frame_compile_time_s": seconds,
        "restart_reasons": [],
        "recompile_reason": None,
        **(metrics or {}),
    }
    return (
        record("dynamo_start", {"stack": [{"line": 9, "name": "serve", "filename": 0}]}, **options)
        + inside
        + record("dynamo_output_graph", {}, f"def {function}(x):\n\n    return x + 1", **options)
        + record("compilation_metrics", figures, **options)
    )


def interned(text, number=0, pid=100):
    return record("str", [text, number], id=None, pid=pid)


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def shared_log(name):
    return shared(f"data/torch-trace/{name}.log.gz")


def shared_text(name):
    return gzip.decompress(shared_log(name).read_bytes())


def summary_of(*arguments):
    return json.loads(mip("compile", *arguments, "--json").stdout)


def records_of(*arguments):
    return [json.loads(line) for line in mip("compile", *arguments, "--jsonl").stdout.split("\n")[:-1]]


def every_kind(text):
    """A log with `text` in every place where a record can hold some, known kinds and unknown ones alike."""
    stack = [
        {"line": 1, "name": text, "filename": 0, "loc": text},
        {"line": 2, "name": text, "filename": text},
    ]
    keys = """name filename url expr symbol value reason source op result method prefix encoding co_name
        co_filename fail_type fail_reason fail_user_frame_filename recompile_reason pytorch_version
        dynamo_config graph_op_count guard_count start_time_us"""
    body = {key: text for key in keys.split()} | {
        text: 1,
        "stack": stack,
        "user_stack": stack,
        "sources": [text],
        "sizes": {text: [1]},
        "restart_reasons": [text],
        "frame_locals": {"locals": {text: [text]}},
    }
    kinds = """dynamo_start compilation_metrics bwd_compilation_metrics compilation_metrics_runtime
        aot_autograd_backward_compilation_metrics artifact dynamo_output_graph aot_forward_graph
        aot_backward_graph aot_joint_graph aot_inference_graph inductor_pre_grad_graph
        inductor_post_grad_graph compiled_autograd_graph optimize_ddp_split_graph optimize_ddp_split_child
        graph_dump inductor_output_code dynamo_guards dynamo_cpp_guards_str chromium_event
        symbolic_shape_specialization guard_added_fast guard_added describe_storage describe_tensor
        describe_source link dump_file exported_program expression_created create_unbacked_symbol
        create_symbol propagate_real_tensors_provenance missing_fake_kernel mismatched_fake_kernel"""
    payloads = {
        "dynamo_graph_break_reason": f"Graph break in user code at /{text}.py:7\nGraph Break Reason: {text}\n"
        f"  Explanation: {text}\n  Hint: {text}\n about this graph break, please visit: {text}\n"
        f'User code traceback:\n  File "/{text}.py", line 7, in {text}\n    {text}\n',
        "recompile_reasons": [f"0/0: {text}  # {text}", text],
        "dynamo_error": text,
        "fx_graph_cache_hit": {"key": text, "time_saved_ns": 2e9, text: 1},
        "aotautograd_cache_bypass": {"cache_bypass_reason": text},
        "torch_version": {"pytorch_version": f"2.9.0+{text}", "commit": text},
        "inductor_collective_schedule": [text],
        "inductor_runtime_and_tensor_meta": {"ops": [{"name": text, "outputs": [{"dtype": text}]}]},
        "graph_execution": {"graph_execution_order": [{"compile_id": text}, text]},
        "inductor_provenance_tracking_node_mappings": {
            "preToPost": {text: [text]},
            "cppCodeToPost": {text: [text]},
        },
        "inductor_provenance_tracking_kernel_stack_traces": {text: [text]},
        f"{text}_cache_miss": text,
        f"torch_dynamo_resume_in_{text}_ORIGINAL_BYTECODE": text,
    }
    event = {"name": text, "ph": "B", "ts": 1, "cat": text, "args": {text: text}}
    others = {"stack": stack, "subgraph_name": text, f"{text}_key": text}
    inside = "".join(artifact(name, payload, id=(1, 1)) for name, payload in payloads.items())
    return (
        interned(f"/{text}/model.py")
        + "".join(
            record(kind, body, **others) + record(kind, body, text, id=None)
            for kind in [*kinds.split(), text]
        )
        + record("chromium_event", {}, event)
        + record("chromium_event", {}, event | {"ph": "E", "ts": 9})
        + record(text, text)
        + record("guard_added", body | {"prefix": "eval"}, id=(7, 0))
        + compiled(text, 2.5, inside, id=(1, 1))
    ).replace("torch/_dynamo/utils.py", f"{text}.py")
