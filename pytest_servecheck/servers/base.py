"""What a server package provides. It registers its kind under `servecheck.servers`."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pytest_servecheck.artifacts.load_imports import ModelCode
from pytest_servecheck.core.defect import Defect
from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import (
    Endpoint,
    GpuWish,
    LaunchSpec,
    Progress,
    Site,
    StartOptions,
)
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.rule import OIP, TEXT_API, Rule
from pytest_servecheck.core.signature import InputHint, Signature
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.protocols.client import TRANSPORTS, Client, Transport
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Status

_GROUP = "servecheck.servers"
USE_A_GPU = "Run it on a GPU host, with --servecheck-gpu=require."


class Applicability(Enum):
    APPLIES = auto()
    # The server speaks the rule's API, and has not promised this. The check is `unsupported`.
    NOT_BOUND = auto()
    # The rule or the case is about another API or server, and is not collected.
    FOREIGN = auto()


@dataclass(frozen=True)
class Identity:
    """What a live server says of itself."""

    version: str
    features: frozenset[str]


@dataclass(frozen=True)
class Survey:
    """What a model sees from inside the server."""

    on_gpu: bool
    stack: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class IndexEntry:
    name: str
    version: str
    # READY, LOADING, UNLOADING or UNAVAILABLE; empty for a model that was never loaded.
    state: str
    reason: str


@dataclass(frozen=True)
class Statistics:
    """Counted since the model was loaded."""

    rows: int
    executions: int
    # How many executions had each batch size.
    batch_sizes: Mapping[int, int]
    # The requests that were answered, their time in the server, and the part of it in its queue.
    # Equal statistics are those of equal batches, however long these took.
    requests: int = field(default=0, compare=False)
    seconds: float = field(default=0.0, compare=False)
    queue_seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class ServerAccess:
    """What a server has beside its API, for one that is managed through files."""

    target: Target
    spec: LaunchSpec
    # Makes these files the whole content of a folder of its repository.
    place: Callable[[str, Files], None]
    log: Callable[[], str]


@dataclass(frozen=True)
class StoredModel:
    """One of the user's models, as its files show it."""

    folder: Path
    # What the server's repository gets under the model's name.
    files: Files
    versions: tuple[str, ...] = ()
    runtime: str = ""
    # For a model that tells its server nothing of its inputs.
    inputs: tuple[TensorSpec, ...] = ()
    # The models that it calls.
    depends_on: tuple[str, ...] = ()
    # For a server that does not tell them: its largest batch, and whether it merges requests.
    max_batch: int = 0
    merges: bool = False
    # What goes with `inputs`: what is known of each, and the parameters of a request.
    hints: Mapping[str, InputHint] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    # Its code answers on the server's streaming routes alone.
    only_streams: bool = False
    # The well-known packages that its code imports.
    packages: tuple[str, ...] = ()
    # Of a text model: the settings in its files, for a gate to say which of them changed.
    facts: Mapping[str, str] = field(default_factory=dict)


class Control(ABC):
    """The calls that manage a live server. It overrides those of the features that it claims."""

    # Whether `load` can send a model's files, which is how a running server gets a zoo model.
    takes_uploads = True

    def lacks_backend(self, refusal: Status) -> bool:
        return False

    def note_staged(self, name: str, files: Files) -> None:  # noqa: B027 (most need not know)
        """These are now the files of a model, loaded or not."""

    @abstractmethod
    def identity(self) -> Identity: ...

    def load(self, name: str, timeout_s: float, upload: Files | None = None) -> Status:
        """Load from the repository, or with `upload` from files sent in the request."""
        raise Unsupported("The server loads no model on request.")

    def unload(self, name: str) -> Status:
        raise Unsupported("The server unloads no model on request.")

    def index(self) -> list[IndexEntry]:
        raise Unsupported("The server does not list its models.")

    def statistics(self, name: str) -> Statistics:
        raise Unsupported("The server keeps no statistics of a model's batches.")

    def config(self, name: str, version: str = "") -> Mapping[str, Any]:
        """In the server's own form, so only that server's code may read it."""
        raise Unsupported("The server does not tell a model's configuration.")

    def signature(self, name: str, version: str, settings: ModelSettings) -> Signature | None:
        """Of a loaded model. None leaves it to the model's metadata, samples and first answer."""
        return None

    def turn_caches_off(self, names: Sequence[str], timeout_s: float) -> None:  # noqa: B027
        """Make these loaded models, and those that they call, compute each answer anew."""

    def hold_batches(self, name: str, rows: int, delay_s: float, timeout_s: float) -> None:
        """Make a model that merges requests wait for so many rows, until the server stops."""
        raise Unsupported("The server cannot be made to wait for a batch.")

    def stop_cutting_rows(self, name: str, timeout_s: float) -> None:
        """Make a model's outputs come with all their rows, until the server stops."""
        raise Unsupported("The server does not cut the model's outputs to the batch.")

    def turn_batching_off(self, name: str, timeout_s: float) -> None:
        """For a batcher that takes even a lone request apart. It holds until the server stops."""
        raise Unsupported("The server's batcher passes a lone request on as it is.")


class ServerKind(ABC):
    name: str
    # The default port of each protocol.
    ports: Mapping[str, int]
    # How the documents that bind this server start, as conformance/required_by.toml names them.
    # None leaves it to features and runtimes alone.
    follows: tuple[str, ...] | None = None
    # False where `StartOptions.load_at_start` is to be done by calls once the server is live.
    loads_at_start = True
    # For a server that takes its models at start and loads none later: the one that it gets in
    # `StartOptions.load_at_start` unless others are wanted.
    model_at_start: Model | None = None
    # Whether an unload runs code of the model's, so that one is due before the server is killed.
    runs_code_at_unload = True
    # In place of the default of the 'start-timeout' setting, for a server that starts slowly.
    start_timeout_s: float | None = None
    # How the names of its models' processes start, if it may wait for one that has died.
    worker_name = ""
    # A server with another API than the Open Inference Protocol sets both, and overrides `client`.
    api: str = OIP
    transports: tuple[Transport, ...] = TRANSPORTS
    # Lines of its log that say nothing, and would crowd the rest out of a failure's excerpt.
    log_noise: re.Pattern[str] | None = None
    # A refusal to load that comes from a backend of ours, and is no fault of the model's.
    hosting_limit: re.Pattern[str] | None = None
    # A line of the log, with the groups `model` and `how`, for an output that was cut to its batch.
    dropped_rows: re.Pattern[str] | None = None
    # Rules of another API or maker that hold for it too, each with the source that says so.
    adopts: Mapping[str, str] = MappingProxyType({})
    # What it may claim beside `features.FEATURES`. Other servers then lack these, and are no typo.
    own_features: frozenset[str] = frozenset()
    # The name of a package with checks for this server alone. It has a folder for each area.
    own_checks: str = ""
    # For `init`: a sentence on how its local process differs from its image.
    local_differs: str = ""
    # For `init`: whether the maker's image cannot start on a CPU.
    image_needs_gpu = False

    def applicability(self, rule: Rule, transport: str | None = None) -> Applicability:
        """Whether the rule is about this server, in the case that uses `transport`.

        What one build or one start can do shows only later, in its features and runtimes.
        """
        if transport and transport not in self.transports:
            return Applicability.FOREIGN
        if rule.server:
            return Applicability.APPLIES if rule.server == self.name else Applicability.FOREIGN
        # The user's models are about every server.
        is_for_all = rule.area == "model" and rule.api == OIP
        # A text model's check may have the id of a tensor model's.
        is_adopted = rule.id in self.adopts and rule.api != TEXT_API
        if not (rule.api == self.api or is_for_all or is_adopted):
            return Applicability.FOREIGN
        if self.follows is None or rule.area == "model":
            return Applicability.APPLIES
        adopted = self.adopts.get(rule.id)
        documents = map(str.strip, adopted.split(";")) if adopted else rule.required_by
        # HTTP binds every server, but beside another document an RFC only says how to refuse.
        specific = [each for each in documents if not each.startswith("RFC ")]
        is_bound = not specific or any(each.startswith(tuple(self.follows)) for each in specific)
        return Applicability.APPLIES if is_bound else Applicability.NOT_BOUND

    def source_of(self, rule: Rule) -> str:
        """What a failure of a rule that applies may cite: no document of another server's."""
        if rule.id in self.adopts:
            return self.adopts[rule.id]
        if rule.server or (self.follows is None and rule.api == self.api):
            return rule.source
        cited = map(str.strip, rule.source.split(";"))
        return "; ".join(each for each in cited if each.startswith(("RFC ", *(self.follows or ()))))

    def client(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> Client:
        """That of "http-json" is an HttpClient, and its `live` says when the server has started."""
        make = HttpClient if transport.startswith("http") else GrpcClient
        return make(endpoint, transport, timeout_s)

    def changes_between(self, old_version: str, new_version: str) -> list[str]:
        """For a gate: the defaults and backends that are known to differ, a sentence each."""
        return []

    def optional_backend(self, runtime: str) -> str:
        """The backend that runs such models, if it touches only the users who have one."""
        return ""

    def why_transports_differ(self, signature: Signature) -> tuple[str, str]:
        """A cause and a fix, if the server hands such a model other values over each."""
        return "", ""

    def is_built_for_gpu(self, target: Target) -> bool:
        """If not, a model that asks for a GPU fails on any host, and is not moved to the CPU."""
        return True

    def why_no_gpu(self, target: Target) -> tuple[str, str]:
        """A cause and a fix, if more than the driver may keep it from using the GPU that it got."""
        return "", ""

    def nearest_local(self, target: Target | None) -> str:
        """For `init`: the spec of the process that is most like this image, if there is any."""
        return ""

    def fits_local(self, requirement: str) -> bool:
        """For `init`: False for a package of production's that would break that process."""
        return True

    def find_models(self, repository: Path) -> Mapping[str, StoredModel] | None:
        """The user's models by name. None where each is a folder of numbered versions."""
        return None

    def read_model(self, folder: Path) -> StoredModel:
        """One such folder. Unless the server has another policy, the highest version is served."""
        names = (each.name for each in filter(os.path.isdir, folder.glob("*")))
        numbers = sorted(int(name) for name in names if re.fullmatch("[0-9]+", name))
        return StoredModel(folder, {".": folder}, tuple(map(str, numbers[-1:])))

    def frameworks_needed(self, folders: Iterable[Path]) -> tuple[str, ...]:
        """For `StartOptions.frameworks`: what a local server needs to run these models."""
        return ()

    def code_at_load(self, target: Target, name: str, folder: Path) -> list[ModelCode]:
        """What a load of the user's model imports into the Python of `local_python`."""
        return []

    def local_python(
        self, target: Target, options: StartOptions, progress: Progress
    ) -> Path | None:
        """The Python that a local release gives its models, with their packages installed."""
        return None

    def vet_model(self, folder: Path, spec: LaunchSpec) -> None:  # noqa: B027
        """Raise NotRun for a user's model that is beyond the way in which we run the server.

        Raise BadInput for a fault that the server would refuse, and that our copy would hide.
        """

    def gpus_wanted(self, folder: Path) -> GpuWish:
        """What a user's model asks for, as far as its files say."""
        return GpuWish()

    def without_gpu(self, folder: Path) -> Files:
        """The files that our copy of a model gets in place of its own, if it asks for a GPU.

        Only a server with none is given them. Raise NotRun for a model that cannot do without.
        """
        return {}

    def text_layout(self, model: TextModel) -> Files:
        """The folder of one of the zoo's text models, in the format that this server reads."""
        raise Unsupported(f"servecheck gives {self.name} no text models.")

    @abstractmethod
    def expand(self, target: Target) -> list[Target]:
        """A target for each release of a range. Raises BadInput for an unknown release."""

    @abstractmethod
    def describe(self, target: Target) -> str:
        """What will run, for the header, with any notice about it."""

    @abstractmethod
    def image(self, target: Target) -> str: ...

    @abstractmethod
    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec: ...

    @abstractmethod
    def layout(self, model: Model, *, gpu: bool) -> Files:
        """The model's folder in this server's repository. Raises Unsupported if it has none."""

    @abstractmethod
    def require_runtime(
        self, runtime: str, identity: Identity, spec: LaunchSpec, stack: Mapping[str, str]
    ) -> None:
        """Raise Unsupported or NotRun unless this server can run such models."""

    @abstractmethod
    def control(self, http: HttpClient, access: ServerAccess) -> Control: ...

    @abstractmethod
    def survey(self, try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
        """Look at a server that has just started."""

    @abstractmethod
    def defects(self) -> tuple[Defect, ...]: ...


def installed_kinds() -> list[ServerKind]:
    return [server_kind(name) for name in sorted(entry_points(group=_GROUP).names)]


@cache
def server_kind(name: str) -> ServerKind:
    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        raise BadInput(f"{name!r} is no server that is supported.", suggest(name, installed.names))
    kind: ServerKind = installed[name].load()()
    return kind
