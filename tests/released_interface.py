"""What a release promises, as lines of `subject: fact`: flags, Python names, RPCs, settings and JSON keys.

At each release, save its promises with its own interpreter, on a machine with Slurm and Mininet:

    python tests/released_interface.py tests/release/VERSION

A saved folder never changes. tests/release/test_release.py holds the code to every one of them.
"""

import dataclasses
import hashlib
import importlib.util
import inspect
import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import typer
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from typer.testing import CliRunner

from coralq_cli.main import app
from coralq_cli.private_daemon import private_daemon
from coralq_daemon.settings import Settings
from coralq_emulation.testbed.requirements import requirements
from coralq_workloads import public_logs
from daemon_fixtures import short_folder
from slurm_fixtures import private_slurm, require

PACKAGES = [
    "coralq_workloads",
    "coralq_predictor",
    "coralq_predictor.training",
    "coralq_backfill_sim",
    "coralq_emulation",
    "coralq_studies",
    "coralq_cli.reports.replay",
    "coralq_proto",
    "coralq_slurm",
]
_ESTIMATOR = "estimate submitted started finished process"
# Besides a record's fields, as the docs list them. Every public member of the shim is pyslurm's.
MEMBERS = {
    **dict.fromkeys(["Estimator", "LastSimilar", "LastTwo", "MaxRatio", "Oracle", "Request"], _ESTIMATOR),
    "Dcoral": _ESTIMATOR,
    "Estimate": "point",
    "Workload": "from_table head clipped_runtime_s __len__",
    "Model": "trained_on",
    "Schedule": "wait_s end_s bounded_slowdown metrics to_frame to_csv to_evalys",
    "Simulation": "snapshot set_thresholds step done now_s elapsed_s",
    "Variant": "label control",
    "Comparison": "repeats fidelity effects not_modelled values ratios range write_schedules summary",
    "Tuning": "summary",
    "Run": "mean_cct_s p95_cct_s",
    "FixedThresholds": "thresholds",
    "CoflowEnv": "reset step",
    "Client": "estimate estimate_batch submitted started finished "
    "report status load_model pause replay close",
    "ReplayScope": f"{_ESTIMATOR} close",
    "CoflowClient": "thresholds trained_on close",
}


def commands(command=None, words=("coralq",)):
    command = command or typer.main.get_command(app)
    yield " ".join(words), command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


def flags():
    for name, command in commands():
        yield f"{name}: exists"
        for position, each in enumerate(p for p in command.params if p.param_type_name == "argument"):
            yield f"{name}: takes argument {position + 1}"
            if each.nargs == -1:
                yield f"{name}: repeats argument {position + 1}"
            if each.required:
                yield f"{name}: needs argument {position + 1}"
        for each in (p for p in command.params if p.param_type_name == "option"):
            flag = each.opts[0]
            for spelling in (*each.opts, *each.secondary_opts):
                yield f"{name}: takes {spelling}{'' if each.is_flag else ' VALUE'}"
            if each.multiple:
                yield f"{name}: repeats {flag}"
            if each.required:
                yield f"{name}: needs {flag}"
            if each.envvar:
                yield f"{name}: reads {flag} from {each.envvar}"
            yield f"{name}: default of {flag} is {each.default}"


def names():
    for package in filter(importlib.util.find_spec, PACKAGES):
        module = importlib.import_module(package)
        for name in getattr(module, "__all__", ()):
            yield from _object(f"{package}.{name}", getattr(module, name))
    for name in ("Job", "Jobs", "JobFilter"):
        yield from _object(f"coralq_slurm.db.{name}", getattr(sys.modules["coralq_slurm"].db, name))


def _object(name, value):
    yield f"{name}: exists"
    if isinstance(value, tuple):
        yield from (f"{name}: holds {each}" for each in value)
    if callable(value):
        yield from _signature(name, value)
    if not inspect.isclass(value):
        return
    yield from (
        f"{name}: needs a subclass to write {each}" for each in getattr(value, "__abstractmethods__", ())
    )
    if issubclass(value, Exception):
        yield from (f"{name}: is a {base.__name__}" for base in value.__mro__[1:-2])
    if dataclasses.is_dataclass(value):
        yield from (f"{name}: has {field.name}" for field in dataclasses.fields(value))
    members = MEMBERS.get(value.__name__, "").split()
    if name.startswith("coralq_slurm"):
        members = [each for each in dir(value) if each[0] != "_"]
        members = [each for each in members if not hasattr(dict, each) and not hasattr(Exception, each)]
    for member in filter(lambda each: hasattr(value, each), members):
        yield f"{name}: has {member}"
        if inspect.isroutine(method := getattr(value, member)) and callable(method):
            yield from _signature(f"{name}.{member}", method)


def _signature(name, function):
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except ValueError:  # A class that inherits a built-in's constructor.
        return
    yield f"{name}: exists"
    for position, each in enumerate(parameters, start=1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or each.name.startswith("_"):
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name}: takes {each.name} at position {position}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name}: takes {each.name} by name"
        if each.default is each.empty:
            yield f"{name}: needs {each.name}"
        elif isinstance(each.default, str | int | float | None):
            yield f"{name}: default of {each.name} is {each.default!r}"


def rpcs():
    for module in ("runtime_pb2", "coflow_pb2"):
        file = FileDescriptorProto()
        importlib.import_module(f"coralq_proto.v1.{module}").DESCRIPTOR.CopyToProto(file)
        for service in file.service:
            for call in service.method:
                ask = "stream " * call.client_streaming + call.input_type
                answer = "stream " * call.server_streaming + call.output_type
                yield f"{file.package}.{service.name}: {call.name}({ask}) returns ({answer})"
        yield from _messages(file.package, file.message_type, file.enum_type)


def _messages(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}: {each.name} = {each.number}" for each in enum.value)
    for message in messages:
        for field in message.field:
            label = "repeated " * (field.label == field.LABEL_REPEATED) + "optional " * field.proto3_optional
            kind = field.type_name or field.Type.Name(field.type).removeprefix("TYPE_").lower()
            yield f"{scope}.{message.name}: {label}{kind} {field.name} = {field.number}"
        yield from _messages(f"{scope}.{message.name}", message.nested_type, message.enum_type)


def settings():
    yield from (f"coralq.toml: {line.partition(' ')[0]}" for line in key_paths(Settings().model_dump()))


def key_paths(value, path=""):
    """Each key's path, and its type unless it is null."""
    if isinstance(value, dict):
        for key, below in value.items():
            yield f"{path}.{key}"
            yield from key_paths(below, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for below in value:
            yield from key_paths(below, f"{path}[]")
    elif isinstance(value, bool | str):
        yield f"{path} is {'text' if isinstance(value, str) else 'a truth value'}"
    elif value is not None:
        yield f"{path} is a number"


def run(line, *more, codes=(0,)):
    """A command's JSON. It runs in this process, which saves loading the kernels and torch each time."""
    result = CliRunner().invoke(app, [*line.split(), *map(str, more), "--json"], catch_exceptions=False)
    assert result.exit_code in codes, f"{line}: {result.stderr}"
    return json.loads(result.stdout)


def _keys(line, *more, **options):
    return [f"coralq {line}: {path}" for path in key_paths(run(line, *more, **options))]


def _log_keys():
    yield from _keys("generate log.swf --jobs 600")
    yield from _keys("inspect log.swf")
    yield from _keys("convert log.swf -o copy.swf")
    yield from _keys("evaluate log.swf")
    yield from _keys("replay log.swf --estimator dcoral --policy boost --report page.html --repeats 1")
    run("generate busy.swf --jobs 2400 --load 0.9")
    yield from _keys("tune busy.swf --max-wait 3x --seeds 2 --mode priority")
    yield from _keys("deploy etc")
    yield from _keys("fetch")
    Path("swf").mkdir()
    content = Path(shutil.copy("log.swf", "swf/Own.swf.gz")).read_bytes()
    own = public_logs.ArchiveLog(
        "Own", "own/Own.swf.gz", len(content), hashlib.sha256(content).hexdigest(), "Us"
    )
    with mock.patch.object(public_logs, "ARCHIVE_LOGS", (own,)):
        yield from _keys("fetch Own --cache . --mirror", Path.cwd().as_uri())


def _training_keys():
    run("generate one.swf --jobs 600"), run("generate two.swf --jobs 600 --seed 1")
    yield from _keys("train one.swf --steps 5 --out new")
    yield from _keys("train --target two.swf --steps 5 --out adapted")
    yield from _keys("transfer one.swf two.swf --method request --method last-two")


def _coflow_keys():
    yield from _keys("coflow generate trace.txt --ports 10 --coflows 30")
    yield from _keys("coflow inspect trace.txt")
    yield from _keys("coflow simulate trace.txt")
    yield from _keys("coflow search trace.txt --out found.json --generations 1 --no-perturb")
    yield from _keys("coflow train trace.txt --out policy --thresholds found.json --steps 32 --no-perturb")


def _daemon_keys():
    run("generate log.swf --jobs 200")
    yield from _keys("demo --jobs 200")
    with private_daemon() as address:
        for line in ("import log.swf", "estimate --user 1 --time 60", "status", "load-model"):
            yield from _keys(line, "--server", address)


def _slurm_keys():
    Path("coralq.toml").touch()
    with private_slurm() as slurm, mock.patch.dict(os.environ, slurm.environment):
        absent = "--server", f"unix:{Path.cwd()}/absent.sock"
        yield from _keys("doctor --config coralq.toml", *absent, codes=(0, 1))
        yield from _keys("undo", *absent)


def _testbed_keys():
    require("; ".join(each.detail for each in requirements(vm=False) if each.needed and not each.met))
    Path("trace.txt").write_text("2 2\n1 0 1 0 1 1:0.3\n2 20 1 1 1 0:0.05\n")
    yield from _keys("coflow emulate trace.txt --policy aalo --policy static --repeats 1 --link-mbit 10")


def _sweep_keys():
    shutil.copytree(Path(__file__).parent / "release/0.1.0/sweep", ".", dirs_exist_ok=True)
    yield from _keys("sweep grid.toml --out fresh --jobs 1")


PARTS = {
    "flags": flags,
    "names": names,
    "rpcs": rpcs,
    "settings": settings,
    "json-logs": _log_keys,
    "json-training": _training_keys,
    "json-coflow": _coflow_keys,
    "json-daemon": _daemon_keys,
    "json-slurm": _slurm_keys,
    "json-testbed": _testbed_keys,
    "json-sweep": _sweep_keys,
}


def facts(part):
    with short_folder() as folder, chdir(folder):
        return set(PARTS[part]())


if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        lines = sorted(line for line in facts(part) if not line.endswith(" is None"))
        Path(sys.argv[1], f"{part}.txt").write_text("".join(f"{line}\n" for line in lines))
