"""What a page or a chart says, read back without the code that wrote it."""

import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

# Markup, an entity, TeX, a template and a way out of a script or an attribute.
MARKUP = """<b id=x>b</b>&lt;$x^2${{7*7}}'"></script>"""


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.specs, self._pieces, self._inside = [], {}, [], None
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._inside = tag

    def handle_endtag(self, tag):
        self._inside = None
        if tag in ("th", "td"):
            self._pieces.append(" ")

    def handle_data(self, data):
        if self._inside == "script":
            self.specs[self.attributes("figure", "data-name")[-1]] = json.loads(data)
        elif self._inside != "style":
            self._pieces.append(data)

    def attributes(self, tag, name):
        return [found[name] for kind, found in self.elements if tag in (kind, "*") and name in found]

    @property
    def images(self):
        return [base64.b64decode(source.partition(",")[2]) for source in self.attributes("img", "src")]


def labels_of(svg):
    """Parsing it also shows that the SVG is well formed."""
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def line_of(spec, label):
    """The x and y of the line with this label."""
    source = next(line["data"] for line in spec["usermeta"]["lines"] if line["label"] == label)
    columns = next(table["values"][0] for table in spec["data"] if table["name"] == source)
    return columns["x"], columns["y"]
