"""Run the demo, tests, manual, experiments or benchmarks, in virtual environments that this sets up.

Usage: python3 run.py demo|test|docs|experiments|benchmark[-penalised|-structured|-graphs|-proofs|-assess]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
RACES = {
    "benchmark": (["benchmarks/race.py"], "benchmarks/peers.txt"),
    "benchmark-penalised": (["-m", "penalised"], "benchmarks/penalised/peers.txt"),
    "benchmark-structured": (["-m", "structured"], "benchmarks/structured/peers.txt"),
    "benchmark-graphs": (["-m", "graphs"], "benchmarks/graphs/peers.txt"),
    "benchmark-proofs": (["-m", "proofs"], "benchmarks/proofs/peers.txt"),
    "benchmark-assess": (["benchmarks/assessment/race.py"], "benchmarks/peers.txt"),
}


def environment(name: str, *requirements: str) -> str:
    """The Python of a virtual environment that has these requirements."""
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        print(f"Setting up {name}. This takes a minute, once.", file=sys.stderr)
        venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], cwd=ROOT, check=True)
    return str(python)


def peer_environment(name: str, requirements: str) -> str:
    """Several peers have no build for a recent Python, so uv finds or fetches an older one."""
    uv, python = [environment(".venv", "uv"), "-m", "uv", "--quiet"], str(ROOT / name / "bin/python")
    subprocess.run([*uv, "venv", "--allow-existing", "--python", "3.11", name], cwd=ROOT, check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-r", requirements], cwd=ROOT, check=True)
    return python


def main(job: str = "", *arguments: str) -> int | str | None:
    if job == "demo":
        command = [environment(".venv", "--editable", "."), "-m", "fewest", "demo"]
    elif job == "test":
        command = [environment(".venv", "--editable", ".[test]"), "-m", "pytest", "--numprocesses=auto"]
        # The tests already use every core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    elif job == "docs":
        command = [
            environment(".venv", "--editable", ".[docs]"),
            "-m",
            "zensical",
            "build",
            "--clean",
            "--strict",
        ]
    elif job == "experiments":
        command = [environment(".venv", "--editable", ".[all]"), "experiments"]
    elif job in RACES:
        script, requirements = RACES[job]
        peers = peer_environment(f".venv-{job}", requirements)
        command = [environment(".venv", "--editable", "."), *script, "--peer-python", peers]
        os.environ["PYTHONPATH"] = str(ROOT / "benchmarks")
        # These would hold OpenBLAS to the kernels of an older processor.
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(name, None)
    else:
        return __doc__
    if "FEWEST_DATA" in os.environ:
        os.environ["FEWEST_DATA"] = os.path.abspath(os.environ["FEWEST_DATA"])
    return subprocess.run([*command, *arguments], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
