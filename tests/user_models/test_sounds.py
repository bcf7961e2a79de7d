"""A model that takes a sound file gets one among our guesses."""

import base64
import io
import wave

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.user_models.generation import generate, recipes


def test_the_last_guesses_are_a_second_of_wav_as_it_is_and_in_base64():
    signature, settings = Signature((TensorSpec("x", "BYTES", (-1,)),), ()), ModelSettings()

    guesses = [generate(signature, settings, each, 0)["x"] for each in recipes(signature, settings)]

    assert base64.b64decode(guesses[-1][0]) == guesses[-2][0]
    with wave.open(io.BytesIO(guesses[-2][0])) as sound:
        assert len(sound.readframes(10**6)) == 2 * sound.getframerate()
