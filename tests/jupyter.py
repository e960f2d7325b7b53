"""JupyterLab on loopback, and a headless Chromium to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
SECONDS = 120
OFFLINE_SERVER = [
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
]
OFFLINE_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def own_folders(home):
    """The variables that keep Jupyter and IPython away from the user's files."""
    names = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    return {name: str(home / name) for name in names}


@contextmanager
def server(home, folder):
    """Serves `folder`. Gives the address and the token."""
    variables, token = own_folders(home), secrets.token_hex()
    for name, values in SETTINGS.items():
        path = home / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *OFFLINE_SERVER]
    command += ["--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    command += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    variables |= {"JUPYTER_TOKEN": token}
    log = home / "server.log"
    with log.open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=errors)
    try:
        deadline = time.monotonic() + SECONDS
        while "is running at" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        (about,) = (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        yield json.loads(about.read_text())["url"], token
    finally:
        process.terminate()
        process.wait()


class Lab:
    def __init__(self, page, address, token):
        self.page, self.address, self._token = page, address, token
        self.requested = []
        page.on("request", lambda request: self.requested.append(request.url))
        page.set_default_timeout(SECONDS * 1000)

    def open(self, name):
        self.page.goto(f"{self.address}doc/tree/{name}?reset&token={self._token}")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )

    def command(self, name):
        self.page.evaluate("name => jupyterapp.commands.execute(name).then(() => {})", name)

    def select(self, cell):
        script = "at => { jupyterapp.shell.currentWidget.content.activeCellIndex = at }"
        self.page.evaluate(script, cell)

    def run(self, cell):
        """Runs the cell at this position to its end, and gives its outputs."""
        self.select(cell)
        self.command("notebook:run-cell")
        return self.outputs(cell)

    def outputs(self, cell):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell).locator(".jp-OutputArea")


@contextmanager
def jupyterlab(home, folder, **page_options):
    with server(home, folder) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_BROWSER)
        try:
            yield Lab(browser.new_page(**page_options), address, token)
        finally:
            browser.close()


def write_notebook(path, cells):
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell(cell.strip()) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
