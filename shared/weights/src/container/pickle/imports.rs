//! The imports that checkpoints need for tensors and plain data, and the records that trainers always save.

const BUILTINS: &str = "set frozenset dict list tuple bytearray bytes complex int long float bool slice range";

const PLACEMENTS: &str = "Shard _StridedShard Replicate Partial DTensorSpec TensorMeta";

/// Modules, and the usual names in each.
const USUAL: &[(&str, &str)] = &[
    ("builtins", BUILTINS),
    ("__builtin__", BUILTINS),
    ("collections", "OrderedDict Counter defaultdict deque"),
    ("_codecs", "encode"),
    ("argparse", "Namespace"),
    ("pathlib", "Path PosixPath WindowsPath PurePosixPath"),
    ("pathlib._local", "Path PosixPath WindowsPath PurePosixPath"),
    ("numpy", "dtype ndarray"),
    ("numpy.core.multiarray", "scalar _reconstruct"),
    ("numpy._core.multiarray", "scalar _reconstruct"),
    ("torch", "Size Tensor device per_tensor_affine per_channel_affine per_channel_affine_float_qparams"),
    ("torch.storage", "UntypedStorage TypedStorage"),
    ("torch.serialization", "_get_layout"),
    ("torch.torch_version", "TorchVersion"),
    ("torch.nn.parameter", "Parameter"),
    ("torch._tensor", "_rebuild_from_type_v2"),
    (
        "torch._utils",
        "_rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_parameter _rebuild_parameter_with_state \
         _rebuild_qtensor _rebuild_sparse_tensor _rebuild_nested_tensor _rebuild_meta_tensor_no_storage \
         _rebuild_wrapper_subclass _rebuild_device_tensor_from_cpu_tensor _rebuild_device_tensor_from_numpy",
    ),
    (
        "torch.distributed.checkpoint.metadata",
        "Metadata MetadataIndex StorageMeta TensorStorageMetadata BytesStorageMetadata ChunkStorageMetadata \
         TensorProperties _MEM_FORMAT_ENCODING",
    ),
    ("torch.distributed.checkpoint.filesystem", "_StorageInfo"),
    ("torch.distributed.tensor", "DTensor"),
    ("torch.distributed._tensor.api", "DTensor"),
    ("torch.distributed.tensor.placement_types", PLACEMENTS),
    ("torch.distributed._tensor.placement_types", PLACEMENTS),
    ("torch.distributed.tensor._dtensor_spec", "DTensorSpec TensorMeta ShardOrderEntry"),
    ("torch.distributed.device_mesh", "DeviceMesh"),
    ("torch.distributed._mesh_layout", "_MeshLayout _FlatLayout"),
    ("deepspeed.runtime.fp16.loss_scaler", "LossScaler DynamicLossScaler"),
    ("deepspeed.runtime.zero.config", "ZeroStageEnum"),
    ("deepspeed.utils.tensor_fragment", "fragment_address"),
    ("transformers.training_args", "TrainingArguments OptimizerNames"),
    ("transformers.training_args_seq2seq", "Seq2SeqTrainingArguments"),
    ("transformers.trainer_utils", "IntervalStrategy SaveStrategy HubStrategy SchedulerType"),
    ("transformers.trainer_pt_utils", "AcceleratorConfig"),
    ("accelerate.state", "PartialState"),
    ("accelerate.utils.dataclasses", "DistributedType"),
];

pub(super) fn is_usual(module: &str, name: &str) -> bool {
    let is_listed = |(own, names): &(&str, &str)| *own == module && names.split(' ').any(|usual| usual == name);
    USUAL.iter().any(is_listed) || module == "torch" && crate::container::torch::dtypes::find(name).is_some()
}
