"""Generate the gRPC stubs from the .proto files, or check that the committed ones match."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / "proto"


def generate(out: Path) -> None:
    sources = sorted(str(path) for path in ROOT.rglob("*.proto"))
    outputs = [f"--{plugin}_out={out}" for plugin in ("python", "grpc_python", "mypy", "mypy_grpc")]
    # protoc finds the mypy plugins on PATH, beside this interpreter.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", *outputs, *sources]
    subprocess.run(command, check=True, env={**os.environ, "PATH": path})


def stubs_in(folder: Path) -> dict[Path, bytes]:
    files = [*folder.rglob("*_pb2*.py"), *folder.rglob("*_pb2*.pyi")]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare and write nothing")
    if not parser.parse_args().check:
        generate(ROOT)
        return
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch))
        fresh, committed = stubs_in(Path(scratch)), stubs_in(ROOT)
    stale = sorted(str(name) for name in fresh | committed if fresh.get(name) != committed.get(name))
    if stale:
        sys.exit(f"These stubs do not match the .proto files; run `make stubs`: {', '.join(stale)}")
    print("The stubs match the .proto files.")


if __name__ == "__main__":
    main()
