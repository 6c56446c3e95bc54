"""What MySQL does and the MariaDB of the other tests cannot."""

from collections import Counter
from types import SimpleNamespace

from tidemill.connectors.mysql import EXPRESSIONS, _convert, _type_name


def test_a_vector_is_asked_for_as_bytes_and_arrives_as_floats():
    kind = _type_name(SimpleNamespace(type_code=242, charsetnr=63, flags=0))
    assert EXPRESSIONS[kind].format("v") == "cast(v as binary)"
    assert _convert(kind, [b"\0\0\x80?\0\0 \xc0", None], Counter()).to_pylist() == [[1.0, -2.5], None]
