"""Type commands into one shell, as a reader does."""

import re

from tests.running import Run, run_command

_END = "end of a command, with exit code"


def type_into_shell(folder, commands, env):
    """A `Run` for each. A `cd` or an activated environment holds for the commands after it."""
    script = "".join(f"{command}\nprintf '\\n{_END} %d\\n' $?\n" for command in commands)
    whole = run_command(folder, ["bash", "-c", script], env=env, timeout_s=1200)
    ended = re.findall(rf"(?s)(.*?)\n{_END} (\d+)\n", whole.output)
    assert len(ended) == len(commands), whole
    return [Run(int(code), output) for output, code in ended]
