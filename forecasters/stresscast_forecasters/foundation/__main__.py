"""Download pinned weights: `python -m stresscast_forecasters.foundation chronos-2 ttm`."""

import argparse
import sys

from stresscast_domain.errors import UnavailableError
from stresscast_forecasters.foundation.checkpoints import FOLDER_VARIABLE, download
from stresscast_forecasters.foundation.families import FAMILIES, extra_missing


def main(arguments: list[str] | None = None) -> int:
    """Download the named models, and return 1 if any is still unavailable."""
    parser = argparse.ArgumentParser(
        prog="python -m stresscast_forecasters.foundation",
        description=f"Download pinned weights into the Hugging Face cache, and into ${FOLDER_VARIABLE} if it is set.",
    )
    parser.add_argument("models", nargs="+", choices=FAMILIES)
    names = parser.parse_args(arguments).models
    if cause := extra_missing():
        parser.exit(1, f"{cause}\n")

    status = 0
    for family in (FAMILIES[name] for name in names):
        for checkpoint in filter(None, (family.checkpoint, family.long_checkpoint)):
            try:
                print(f"{checkpoint.name}: {download(checkpoint).folder}")
            except (UnavailableError, OSError) as error:
                print(f"{checkpoint.name}: {error}", file=sys.stderr)
        if family.unavailable():
            status = 1
        elif shortfall := family.shortfall():
            print(f"{family.name} will run with {shortfall}.", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
