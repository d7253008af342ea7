"""An environment for each peer, installed once into the user's cache."""

import subprocess
import sys
from importlib.metadata import version

import platformdirs

from load_tests.launch import ROOT

PACKAGES = {
    "quix": ["quixstreams==3.28.1"],
    "bytewax": ["bytewax[kafka]==0.21.1"],
    "faststream": ["faststream[kafka]==0.7.8"],
    "faust": [],
    "torch": ["sentence-transformers>=5,<7"],
}


def python(name: str) -> str:
    """With feedscore too, for its settings and the control, and with our ONNX Runtime."""
    folder = platformdirs.user_cache_path("feedscore") / "peers" / name
    wanted = [*PACKAGES[name], "--editable", str(ROOT)]
    if name != "torch":
        wanted.append(f"onnxruntime=={version('onnxruntime')}")
    stamp, content = folder / "installed", repr([wanted, (ROOT / "pyproject.toml").read_text()])
    if not (stamp.exists() and stamp.read_text() == content):
        create = ["uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder]
        subprocess.run(create, check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", folder, *wanted], check=True)
        stamp.write_text(content)
    return str(folder / "bin" / "python")


def peer(name: str, module: str) -> list[str]:
    return [python(name), "-m", f"load_tests.peers.{module}"]
