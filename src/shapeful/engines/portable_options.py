"""onnxruntime's `SessionOptions` in a pickle. They do not pickle, and do not list what they hold.

A config entry can be read back only by its key, so onnxruntime's keys are listed here.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import onnxruntime as ort

# Entries that write a file are left out, so that workers do not all write the same one.
_KEYS: Final = {
    "session": """
        allow_released_opsets_only disable_aot_function_inlining disable_cpu_ep_fallback
        disable_double_qdq_remover disable_model_compile disable_prepacking
        disable_qdq_constant_folding disable_quant_qdq dynamic_block_base
        enable_dq_matmulnbits_fusion enable_quant_qdq_cleanup enable_saved_runtime_optimizations
        fail_on_suboptimal_compiled_model force_spinning_stop function_expansion_byte_limit
        function_expansion_node_limit gqa_value_layout graph_optimizations_loop_level
        intra_op_thread_affinities kernel_dispatch_policy layer_assignment_settings
        load_model_format max_shape_override model_external_initializers_file_folder_path
        moe.offload name_based_layer_assignment node_partition_config_file prepack.enable_parallel
        qdq_matmulnbits_accuracy_level qdq_matmulnbits_block_size qdqisint8allowed
        record_ep_graph_assignment_info resource_cuda_partitioning_settings set_denormal_as_zero
        strict_shape_type_inference use_device_allocator_for_initializers use_env_allocators
        x64quantprecision
    """,
    "session.intra_op": "allow_spinning spin_backoff_max spin_duration_us",
    "session.inter_op": "allow_spinning spin_backoff_max spin_duration_us",
    "session.external_data_loader": "chunk_bytes min_size_bytes pinned_memory_bytes threads",
    "optimization": """
        constant_folding_max_output_size_in_bytes disable_specified_optimizers
        enable_cast_chain_elimination enable_gelu_approximation minimal_build_optimizations
    """,
    "mlas": """
        disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 kleidiai.conv_igemm_max_work
        nchwc_depthwise_sliding nchwc_pointwise_conv_max_input_channel_batch qnbit.force_fp32
        use_lut_gemm
    """,
}


class PortableOptions:
    """It unpickles as a `SessionOptions`."""

    def __init__(self, options: Any) -> None:
        self._attributes = {
            name: getattr(options, name)
            for name, member in vars(ort.SessionOptions).items()
            if isinstance(member, property) and member.fset and name != "optimized_model_filepath"
        }
        self._entries: dict[str, str] = {}
        for key in (f"{group}.{name}" for group, names in _KEYS.items() for name in names.split()):
            with suppress(RuntimeError):
                self._entries[key] = options.get_session_config_entry(key)

    def __reduce__(self) -> tuple[object, ...]:
        return restored, (self._attributes, self._entries)


def restored(attributes: Mapping[str, Any], entries: Mapping[str, str]) -> Any:
    """Stored pickles name this function, so it must stay here."""
    options = ort.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    for key, text in entries.items():
        options.add_session_config_entry(key, text)
    return options
