"""Installs everview as a user would, and runs `everview demo` and the README's examples.

Each install gets a fresh environment outside the checkout. Those from source build with the
caller's environment, so they share CARGO_TARGET_DIR and follow MATURIN_PEP517_ARGS.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

README = Path(__file__).resolve().parent.parent / "README.md"
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PACKAGES = {"everview", "pyarrow"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="wheels, source distributions or git URLs")
    sources = parser.parse_args().sources
    for source in sources:
        print(f"\n== {source}", flush=True)
        with tempfile.TemporaryDirectory(prefix="everview-") as folder:
            check(os.path.abspath(source) if os.path.exists(source) else source, Path(folder))
    print("\nThese install and run:", *sources, sep="\n  ")


def check(source: str, folder: Path) -> None:
    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PYTHONUTF8"] = "1"

    def run(program: str, *arguments: str) -> str:
        command = [scripts / program, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")

    # Without its cache, pip cannot reuse a wheel that it built from an earlier file of that name.
    run("python", "-m", "pip", "install", "--no-cache-dir", source)
    installed = {re.split("[ =]", line)[0] for line in run("pip", "freeze").splitlines()}
    if installed != PACKAGES:
        sys.exit(f"it installed {sorted(installed)}, not {sorted(PACKAGES)}")
    print(run("everview", "--version"), run("everview", "demo").splitlines()[-2], sep="")
    if not (examples := EXAMPLE.findall(README.read_text(encoding="utf-8"))):
        sys.exit("the README has no example")
    (folder / "example.py").write_text("\n".join(examples), encoding="utf-8")
    run("python", "example.py")


if __name__ == "__main__":
    main()
