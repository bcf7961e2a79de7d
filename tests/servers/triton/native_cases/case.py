"""A generated model, and the slips of a config that do not depend on its backend."""

import zlib
from dataclasses import dataclass, field

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

Config = model_config_pb2.ModelConfig
# A model with a dynamic batcher waits for this many rows, so that requests are sure to be merged.
MERGED_ROWS = 3


@dataclass
class Case:
    name: str
    config: Config = field(default_factory=Config)
    # By path in the version's folder.
    files: dict[str, bytes] = field(default_factory=dict)
    # The choices that made it, for a failure's message.
    traits: list[str] = field(default_factory=list)

    def config_text(self):
        return text_format.MessageToString(self.config, as_one_line=True)

    def digest(self):
        return checksum(self.config_text().encode() + b"".join(self.files.values()))

    def write(self, parent):
        folder = parent / self.name
        for path, content in self.files.items():
            (folder / "1" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "1" / path).write_bytes(content)
        if self.config.ListFields():
            (folder / "config.pbtxt").write_text(self.config_text())
        return folder

    def add(self, text):
        text_format.Merge(text, self.config)

    def declare(self, side, name, datatype, shape):
        """List a tensor as a careful user would. `shape` has the batch axis, if there is one."""
        dims = list(shape[1:] if self.config.max_batch_size else shape)
        tensor = getattr(self.config, side).add(
            name=name, data_type=f"TYPE_{datatype}", dims=dims or [1]
        )
        if self.config.max_batch_size and not dims:
            tensor.reshape.SetInParent()
        return tensor

    def vary(self, rng, changes):
        for change in rng.sample(changes, rng.choice([0, 1, 1, 1, 2])):
            self.traits.append(change.__name__)
            change(self, rng)

    def __str__(self):
        return f"{self.name} ({', '.join(self.traits)}): {self.config_text()}"


def checksum(content):
    return f"{zlib.crc32(content):08x}"


def some_tensor(case, rng, side=None):
    config = case.config
    tensors = list(getattr(config, side)) if side else [*config.input, *config.output]
    # With none listed, the change goes to a tensor that is part of nothing.
    return rng.choice(tensors) if tensors else Config().input.add(dims=[1])


def other_datatype(case, rng):
    name = rng.choice(["FP32", "FP64", "FP16", "INT32", "INT64", "UINT32", "BOOL", "BF16"])
    some_tensor(case, rng).data_type = model_config_pb2.DataType.Value(f"TYPE_{name}")


def other_size(case, rng):
    dims = some_tensor(case, rng).dims
    axis = rng.randrange(len(dims))
    dims[axis] = rng.choice([size for size in (-1, -1, 1, 3) if size != dims[axis]])


def other_rank(case, rng):
    dims = some_tensor(case, rng).dims
    if len(dims) > 1 and rng.random() < 0.5:
        del dims[0]
    else:
        dims.insert(0, rng.choice([-1, 1]))


def reshaped(case, rng):
    tensor = some_tensor(case, rng)
    if not tensor.HasField("reshape"):
        tensor.reshape.shape.extend(tensor.dims)
        tensor.dims.append(1)


def other_batch_size(case, rng):
    if not case.config.HasField("dynamic_batching"):
        case.config.max_batch_size = 0 if case.config.max_batch_size else rng.choice([1, 4])


def left_out(case, rng):
    tensors = rng.choice([case.config.input, case.config.output])
    if tensors:
        del tensors[rng.randrange(len(tensors))]


def one_more(case, rng):
    case.declare(rng.choice(["input", "output"]), "extra", "FP32", [-1, 2])


def reordered(case, rng):
    rng.choice([case.config.input, case.config.output]).reverse()


def other_file_name(case, rng):
    case.config.default_model_filename = "net.bin"
    if rng.random() < 0.7:
        case.files = {"net.bin": b"".join(case.files.values())}


def other_instances(case, rng):
    case.add(f"instance_group {{ kind: {rng.choice(['KIND_CPU', 'KIND_MODEL'])} count: 1 }}")


def warmed_up(case, _):
    if case.config.input and not case.config.HasField("sequence_batching"):
        sample = case.config.model_warmup.add(name="zeros", batch_size=1)
        for tensor in case.config.input:
            data = sample.inputs[tensor.name]
            data.data_type, data.zero_data = tensor.data_type, True
            data.dims.extend(abs(size) for size in tensor.dims)


def decoupled(case, _):
    case.config.model_transaction_policy.decoupled = True


def merges(case):
    case.traits.append("merges")
    case.config.dynamic_batching.preferred_batch_size.append(MERGED_ROWS)
    case.config.dynamic_batching.max_queue_delay_microseconds = 20_000_000


SLIPS = [
    *(other_datatype, other_size, other_size, other_rank, reshaped, other_batch_size, left_out),
    *(one_more, reordered, other_file_name, other_instances, warmed_up, decoupled),
]
