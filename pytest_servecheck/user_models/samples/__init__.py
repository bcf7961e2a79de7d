"""The user's sample requests and expected outputs, read into tensors that fit a signature."""

from pytest_servecheck.user_models.samples.requests import SampleRequest, read_sample, stream_sample
from pytest_servecheck.user_models.samples.shown import input_specs
from pytest_servecheck.user_models.samples.values import cast

__all__ = ["SampleRequest", "cast", "input_specs", "read_sample", "stream_sample"]
