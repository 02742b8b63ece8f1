"""Where the checkout, the reference traffic and the installed command are."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
RETAPE = str(Path(sys.executable).with_name("retape"))
