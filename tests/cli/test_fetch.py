"""Downloads, from a server on loopback."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from coralq_workloads import CoralQError, download
from coralq_workloads.public_logs import ArchiveLog, find_archive_log

CONTENT = b"; a log\n" * 20_000
LOG = ArchiveLog("Mine", "l_mine/Mine.swf.gz", len(CONTENT), hashlib.sha256(CONTENT).hexdigest(), "A Donor")


@pytest.fixture
def archive(monkeypatch):
    """Serves `archive.files`, and lists what was asked for in `archive.asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200 if self.path in server.files else 404)
            self.end_headers()
            self.wfile.write(server.files.get(self.path, b""))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(path, mirror):
    download.download(LOG, path, mirror, lambda *_: None)


def test_fetch_downloads_once_and_again_when_the_copy_is_damaged(coralq, archive, data, tmp_path):
    name = "KTH-SP2-1996-2.1-cln.swf.gz"
    content = archive.files[f"/l_kth_sp2/{name}"] = (data / "swf" / name).read_bytes()
    command, path = ("fetch", "kth", "--mirror", archive.url, "--cache", tmp_path), tmp_path / "swf" / name
    assert "Lars Malinowsky" in coralq(*command).stdout
    again = json.loads(coralq(*command, "--json").stdout)
    assert (again["path"], again["cached"], len(archive.asked)) == (str(path), True, 1)
    path.write_bytes(content[:-1])
    coralq(*command)
    assert (path.read_bytes(), len(archive.asked)) == (content, 2)


def test_a_file_is_kept_only_if_its_checksum_matches(archive, tmp_path):
    for wrong in (CONTENT[:-1], CONTENT + b"x", CONTENT.upper()):
        archive.files["/" + LOG.path] = wrong
        with pytest.raises(CoralQError, match="SHA-256"):
            fetch(tmp_path / "log", archive.url)
        assert list(tmp_path.iterdir()) == []
    archive.files["/" + LOG.path] = CONTENT
    fetch(tmp_path / "log", archive.url + "/")
    assert (tmp_path / "log").read_bytes() == CONTENT


def test_a_missing_file_and_a_silent_server(archive, tmp_path, monkeypatch):
    with pytest.raises(CoralQError, match="Not Found"):
        fetch(tmp_path / "log", archive.url)
    monkeypatch.setattr(download, "TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(CoralQError, match="timed out"):
        fetch(tmp_path / "log", f"http://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("name", ["curie", "CEA-Curie", "cea_curie", "CEA-Curie-2011-2.1-cln.swf.gz"])
def test_names(name):
    assert find_archive_log(name).name == "CEA-Curie"


@pytest.mark.parametrize("name", ["SP2", "../x", ""])
def test_an_unknown_or_shared_name_lists_the_choices(name):
    with pytest.raises(CoralQError, match="Choose from KTH, CTC"):
        find_archive_log(name)


def test_without_a_name_the_logs_are_listed(coralq, archive):
    assert len(json.loads(coralq("fetch", "--json", "--mirror", archive.url).stdout)["logs"]) == 8
    assert archive.asked == []
