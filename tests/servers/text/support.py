"""The zoo's text models as a user's files, sound or changed."""

from pytest_servecheck.core.files import read_all
from pytest_servecheck.environments.conda import conda_environment
from pytest_servecheck.model_zoo.counting_bert import EMBEDDER
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.servers.base import server_kind
from tests.running import write_files

LLAMA_CPP, OLLAMA = "llamacpp+local:9222", "ollama+local:0.24.0"


def program_of(spec):
    """The server's program in our cache."""
    kind = server_kind(spec.partition("+")[0])
    return conda_environment(kind.package, spec.partition(":")[2], print) / "bin" / kind.program


def write_models(folder, server="llamacpp"):
    """`chat` and `embed`, in the server's format."""
    for name, model in (("chat", GENERATOR), ("embed", EMBEDDER)):
        write_files(folder / name, read_all(server_kind(server).text_layout(model)))
    return folder


def rewrite_gguf(source, target, changes):
    """Copy a GGUF file with other metadata. None takes a key out."""
    import gguf

    reader = gguf.GGUFReader(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not (key.startswith("GGUF.") or key == "general.architecture" or key in changes):
            inner = field.types[-1] if field.types[0] == gguf.GGUFValueType.ARRAY else None
            writer.add_key_value(key, field.contents(), field.types[0], inner)
    for key, value in changes.items():
        if value is not None:
            is_count = type(value) is int
            kind = gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target
