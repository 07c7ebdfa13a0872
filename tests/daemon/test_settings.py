import re
from pathlib import Path

import pytest

from coralq_backfill_sim.modes import SiteFactor
from coralq_daemon.settings import Settings, load_settings
from coralq_deploy.install import write_files
from coralq_workloads import CoralQError

FIXTURES = Path(__file__).parent / "fixtures"


def test_settings_of_version_1_load_and_flags_win():
    settings = load_settings(FIXTURES / "settings-v1.toml", quantile=0.95, listen=None)
    assert (settings.window, settings.follow.interval, settings.quantile) == (36 * 3600, 5, 0.95)
    assert (settings.state, settings.tls.key) == (FIXTURES / "state", FIXTURES / "server.key")
    assert len(settings.addresses) == 2


@pytest.mark.parametrize(
    ("text", "factor"),
    [
        ("", None),
        ("version = 1", None),
        ('version = 2\nwindow = "12h"', None),
        ("version = 2", SiteFactor()),
        ('version = 1\nstrength = 3\npatience = "1d"', SiteFactor(strength=3, patience_s=86400)),
    ],
)
def test_only_a_file_that_asks_for_it_gets_the_priced_factor(tmp_path, text, factor):
    (tmp_path / "site.toml").write_text(text)
    assert load_settings(tmp_path / "site.toml").factor == factor


def test_the_commented_file_shows_every_setting_and_the_true_defaults(tmp_path):
    write_files(tmp_path)
    file = tmp_path / "coralq.toml"
    shipped = load_settings(file)
    file.write_text(re.sub(r"^#(?=\S)", "", file.read_text(), flags=re.MULTILINE))
    full, default = load_settings(file), Settings()
    assert (shipped.mode, full.model_fields_set) == ("advisory", set(Settings.model_fields) - {"window"})
    for table in (full.follow, full.retention, full.limits, full.tls):
        assert table.model_fields_set == set(type(table).model_fields)
    assert shipped.factor == full.factor == SiteFactor()
    for name in ("follow", "limits", "quantile"):
        assert full.model_dump()[name] == default.model_dump()[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('mdoe = "priority"', "mdoe: there is no such setting"),
        ('[limits]\nmode = "priority"', "limits.mode: there is no such setting"),
        ('mode = "fast"', "mode: Input should be 'advisory'"),
        ('mode = "priority"', "needs a scheduler"),
        ("window = 48", "window: write a duration"),
        ('[retention]\nage = "730"', "retention.age: .*with its unit"),
        ('[retention]\nage = "6m"', "retention.age: this would delete"),
        ('scheduler = "slurm"\nmode = "soft-limit"\n[follow]\ninterval = "1m"', "under a minute"),
        ('state = "~no-such-user/state"', "state: ~no-such-user is nobody's home"),
        ('scheduler = "slurm"\nmode = "priority"\nadmin_comment = false', "needs the records in `state`"),
        ("[follow]\ndumps_per_interval = 2", "follow.dumps_per_interval"),
        ('state = ""', "state: the path is empty"),
        ('version = "1"', "no quotes"),
        ("quantile = nan", "quantile"),
        ('listen = "nowhere"', "listen: write unix:PATH"),
        ('[follow]\ninterval = "0s"', "follow.interval"),
        ("version = 3", "Upgrade"),
        ("strength = 0", "strength: .*greater than 0"),
        ("strength = inf", "strength"),
        ("patience = 7", "patience: write a duration"),
        ('strength = 2\nwindow = "4h"', "`window` and `strength` belong to different"),
        ("mode = advisory", "line 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(CoralQError, match=f"site.toml: .*{message}"):
        load_settings(tmp_path / "site.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_settings_load_as_any_editor_saves_them(tmp_path, encoding, line_end):
    text = 'window = "2h"\n[follow]\ncatch_up = "0"\n'
    (tmp_path / "site.toml").write_text(text, encoding=encoding, newline=line_end)
    settings = load_settings(tmp_path / "site.toml")
    assert (settings.window, settings.follow.catch_up) == (7200, 0)
