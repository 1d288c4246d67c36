"""Print Vega as one JavaScript module, the same build that draws the files.

It is a program of its own because bundling holds Python's global lock for seconds. The result is kept in the user's
cache folder, so only the first run pays for that.
"""

import os
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path


def vega_module() -> bytes:
    """Vega as a JavaScript module, read from the cache folder or else bundled and kept there."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stresscast")
    kept = folder / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_bytes()

    import vl_convert

    module = vl_convert.javascript_bundle("export default vegaEmbed;").encode()
    # The folder may be read-only, and another process may be reading it.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_bytes(module)
        draft.replace(kept)
    return module


if __name__ == "__main__":
    sys.stdout.buffer.write(vega_module())
