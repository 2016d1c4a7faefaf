"""The real command line, with a fake engine and fake builds."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumpswitch import cli, engines, report
from jumpswitch.guest import image
from jumpswitch.runner import artifacts

EXPERIMENT = """
[[matrix]]
configs = ["base", "+inline", "unsafe"]
workloads = ["lmbench.null", "lmbench.read"]
"""
CELLS = 18


class Lab:
    def __init__(self, directory, monkeypatch, capsys):
        self.monkeypatch = monkeypatch
        self.capsys = capsys
        self.kernel = SimpleNamespace(digest="k1", release="6.1", bzimage="bz", vmlinux="elf")
        self.built = []
        self.booted = []
        self.out = directory / "my runs, 2" / "[bold]first"
        self.write_report = report.write_report

        monkeypatch.chdir(directory)
        Path("trial.toml").write_text(EXPERIMENT)
        monkeypatch.setenv("JUMPSWITCH_CACHE", str(directory / "cache"))
        monkeypatch.setattr(
            engines, "__path__", [*engines.__path__, str(Path(__file__).with_name("engines"))]
        )
        monkeypatch.setattr(image, "build_image", lambda *_: directory / "cache/image/i1/disk.img")
        monkeypatch.setattr(image, "read_package_versions", lambda disk: {"lmbench": "3.0"})
        monkeypatch.setattr(artifacts, "build_kernel", self._build_kernel)
        monkeypatch.setattr(
            report, "write_report", lambda run: (run / "report.html").write_text("")
        )
        self.engine = importlib.import_module("jumpswitch.engines.fake")
        self.on_boot(lambda cell, directory: None)

    def _build_kernel(self, spec, name):
        self.built.append(spec)
        return self.kernel

    def on_boot(self, action):
        def boot(engine, cell, directory):
            self.booted.append(cell)
            action(cell, directory)

        self.booted.clear()
        self.monkeypatch.setattr(self.engine.Fake, "boot", boot)

    def command(self, *arguments):
        """Run `jumpswitch` with `arguments`, and return its exit status and all of its output."""
        self.monkeypatch.setattr(sys, "argv", ["jumpswitch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        out, err = self.capsys.readouterr()
        return exit_info.value.code, out + err

    def run(self, *arguments, out=None):
        return self.command(
            "run", "trial.toml", "--engine=fake", "--out", out or self.out, *arguments
        )

    def snapshot(self):
        files = (path for path in self.out.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
