"""Runs the benchmarks, each in a process of its own, and then lists the targets that were missed.

Only a benchmark that fails, as it does on a wrong answer, makes the exit status nonzero.
"""

import subprocess
import sys
import time
from pathlib import Path

from measure import command_line

HERE = Path(__file__).parent


def benchmarks() -> dict[str, Path]:
    """Every other script here. Each must take `--scale`."""
    return {
        path.stem: path
        for path in sorted(HERE.glob("*.py"))
        if path.name != Path(__file__).name and "__main__" in path.read_text("utf-8")
    }


def run(script: Path, scale: float) -> tuple[bool, list[str]]:
    """Whether it succeeded, and the lines of its missed targets."""
    command, missed, subject = [sys.executable, "-uX", "utf8", script, f"--scale={scale}"], [], ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            # An indented line is about the last one that was not.
            is_detail = line.startswith(" ")
            subject = subject if is_detail else line
            if line.rstrip().endswith("MISSED"):
                missed += [subject, line] if is_detail and subject not in missed else [line]
    return process.returncode == 0, missed


def main() -> None:
    scripts, parser = benchmarks(), command_line(__doc__)
    parser.add_argument("names", nargs="*", default=scripts, help=f"of {', '.join(scripts)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(scripts):
        parser.error(f"no benchmark is named {min(unknown)}; there are {', '.join(scripts)}")
    summary, failed = [], False
    for name in args.names:
        print(f"\n== {name}", flush=True)
        started = time.perf_counter()
        succeeded, missed = run(scripts[name], args.scale)
        outcome = "FAILED" if not succeeded else "missed these" if missed else "missed no target"
        summary.append(f"{name}, {time.perf_counter() - started:.0f} s: {outcome}\n")
        summary += [f"    {line}" for line in missed]
        failed |= not succeeded
    print("\n== summary\n" + "".join(summary), end="")
    if args.scale != 1:
        print("The targets are set for --scale 1.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
