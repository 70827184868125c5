"""Prints each value of values.json as Python's libraries encode it, between two marks.

Run: python3 by_python.py > python.txt
"""

import base64
import html
import json
import shlex
from collections.abc import Iterator
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import quoteattr


def encodings(value: str) -> Iterator[str]:
    data = value.encode()
    yield from (repr(value), ascii(value), repr(data), repr(repr(value)), str(list(data)))
    yield from (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(json.dumps(value)))
    yield json.dumps(json.dumps(json.dumps(value)))
    yield from (quote(value), quote(value, safe=""), quote_plus(value), quote(quote_plus(value)))
    yield from (quote_plus(json.dumps(value)), html.escape(json.dumps(value)))
    yield from (html.escape(value), html.escape(html.escape(value)), quoteattr(value))
    yield value.encode("ascii", "xmlcharrefreplace").decode()
    yield from (shlex.quote(value), json.dumps(shlex.quote(value)))
    yield from (data.hex(), data.hex(":").upper(), base64.encodebytes(data).decode())
    yield from (base64.urlsafe_b64encode(data).decode(), quote_plus(base64.b64encode(data)))


with open("values.json", encoding="utf-8") as file:
    for value in json.load(file):
        for text in encodings(value):
            print(f"«{text}»")
