"""Reading the views back. They are all well-formed XML, which makes for a strict check."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "<script>alert('$x$ & \"y\"')</script>"


def parse(markup):
    root = ElementTree.fromstring(markup)
    assert not [each for each in root.iter() if each.tag.endswith(("script", "style"))]
    return root


def words(element):
    return " ".join(element.itertext())


def cells(root, tags=("td", "th")):
    return [[words(cell) for cell in row if cell.tag in tags] for row in root.iter("tr")]
