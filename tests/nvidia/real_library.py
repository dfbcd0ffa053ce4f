"""NVIDIA's own library and nvidia-smi, on a simulated node, over the stand-in for its device files."""

import os
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, REPOSITORY, Node

BRANCHES = ["535", "550"]
NOBODY = 65534


def as_ordinary_user():
    """As root, NVIDIA's code would make device files in this machine's /dev."""
    become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return become if os.geteuid() == 0 else []


class Kit:
    """Copies of the programs and of one branch's library, where every user can reach them."""

    def __init__(self, directory, branch):
        unpacked = REPOSITORY / ".tools/nvidia" / branch
        stand_in = BUILD / "tests/nvidia/libstand-in.so"
        if not unpacked.exists() or not stand_in.exists():
            pytest.skip("needs NVIDIA's library and the stand-in, which `make test-nvidia` brings")
        directory.chmod(0o755)
        self.directory = directory
        self.nvidia = shutil.copytree(unpacked, directory / "nvidia", symlinks=True)
        self.stand_in = shutil.copy(stand_in, directory)
        self.version = (self.nvidia / "libnvidia-ml.so.1").resolve().name.split(".so.")[1]
        for folder in ("bin", "libexec", "lib/gpukeel"):
            shutil.copytree(BUILD / folder, directory / folder)

        self.programs = directory / "wrappers"
        self.programs.mkdir()
        for program in (directory / "bin").iterdir():
            wrapper = self.programs / program.name
            command = shlex.join([*as_ordinary_user(), str(program)])
            wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            wrapper.chmod(0o755)


class TwinNode(Node):
    """A node with the kit's driver version, whose programs run as an ordinary user. They load
    NVIDIA's library if `real`, and otherwise the simulator's."""

    def __init__(self, kit, directory, *arguments, real=True):
        directory.mkdir()
        if os.geteuid() == 0:
            os.chown(directory, NOBODY, NOBODY)
        super().__init__(directory, "--driver", kit.version, *arguments, programs=kit.programs)
        self.kit = kit
        self.simulated_env = self.env
        self.real_env = self.env | {
            "LD_PRELOAD": str(kit.stand_in),
            "LD_LIBRARY_PATH": str(kit.nvidia),
            "GPUKEEL_NVML": str(kit.nvidia / "libnvidia-ml.so.1"),
            "PATH": f"{kit.nvidia}:{os.environ['PATH']}",
        }
        self.env = self.real_env if real else self.simulated_env

    def run(self, *command, env=None, **options):
        """The output of any program, which must succeed."""
        done = subprocess.run(
            [*as_ordinary_user(), *map(str, command)],
            env=env or self.env,
            cwd="/",
            capture_output=True,
            text=True,
            **options,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def smi(self, *arguments):
        return self.run("nvidia-smi", *arguments, env=self.real_env)
