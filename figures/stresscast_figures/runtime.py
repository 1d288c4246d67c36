"""Print Vega as one JavaScript module, the same build that draws the files.

It is a program of its own because bundling holds Python's global lock for seconds.
"""

import sys

import vl_convert

if __name__ == "__main__":
    sys.stdout.buffer.write(vl_convert.javascript_bundle("export default vegaEmbed;").encode())
