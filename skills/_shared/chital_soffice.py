"""Converts a file with LibreOffice, which runs no macros, updates no links and never opens the original."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from chital_cli import InputError
from chital_package import COMPOUND_FILE, read_parts

TIME_LIMIT_SECONDS = 180
PACKAGES = {".docx", ".docm", ".pptx", ".pptm", ".xlsx", ".xlsm"}
FILTERS = {"txt": "txt:Text (encoded):UTF8", "csv": "csv:Text - txt - csv (StarCalc):44,34,76"}
SETTINGS = [
    ("Office.Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    # One is "never". Writer's default is to ask, and without a window the answer is no.
    ("Office.Calc/Content/Update", "Link", "1"),
    # Zero is "always". By default LibreOffice trusts the results that are saved in a workbook.
    ("Office.Calc/Formula/Load", "OOXMLRecalcMode", "0"),
    # Excel takes text such as 2024/1/5 or 2024年1月5日 for a date.
    ("Setup/L10N", "DateAcceptancePatterns", "M/D/Y;M/D;Y/M/D;Y年M月D日"),
]


class LibreOfficeMissing(InputError):
    """For callers that can do without LibreOffice."""


def convert(source: Path, target: Path) -> None:
    """The suffix of `target` names the format. An existing target is replaced only if the conversion succeeds."""
    program = shutil.which("soffice")
    if not program:
        raise LibreOfficeMissing(
            "LibreOffice is missing; the user can install it with "
            "`sudo apt install libreoffice-writer libreoffice-calc libreoffice-impress`, or their system's equivalent"
        )
    data, kind = source.read_bytes(), target.suffix.lower().lstrip(".")
    if not kind:
        raise InputError(f"{target}: the output's name must end in its format, such as .pdf")
    if source.suffix.lower() in PACKAGES and not data.startswith(COMPOUND_FILE):
        # LibreOffice would open a damaged package as plain text, and convert that.
        read_parts(source)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        copy, result = folder / f"document{source.suffix}", folder / "out" / f"document.{kind}"
        copy.write_bytes(data)
        profile = f"-env:UserInstallation={write_profile(folder / 'profile').as_uri()}"
        options = ["--headless", "--norestore", "--convert-to", FILTERS.get(kind, kind), "--outdir", str(result.parent)]
        if not finishes_in_time([program, profile, *options, str(copy)]):
            raise InputError(f"LibreOffice did not finish {source} in {TIME_LIMIT_SECONDS} seconds; it is too large")
        if not result.exists():
            raise InputError(
                f"{source} does not open in LibreOffice: it is damaged, needs a password or cannot become .{kind}"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(result, target)


def write_profile(folder: Path) -> Path:
    """Each call has a profile of its own, because a second LibreOffice would hand its job to the first and exit."""
    items = "".join(
        f'<item oor:path="/org.openoffice.{path}"><prop oor:name="{name}"><value>{value}</value></prop></item>'
        for path, name, value in SETTINGS
    )
    (folder / "user").mkdir(parents=True)
    (folder / "user" / "registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>', encoding="utf-8"
    )
    return folder


def finishes_in_time(command: list[str]) -> bool:
    silent = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True) as process:
        try:
            process.wait(TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        finally:
            # `soffice` is a launcher, so the whole process group has to be ended.
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return True
