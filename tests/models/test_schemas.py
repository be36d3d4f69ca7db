import json

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from botyard.models.schemas import simplified, with_plain_root
from tests.support.model import require_plain_root

TEXT = {"type": "string"}


def shape(required, **properties):
    return {"type": "object", "properties": properties, "required": required}


def test_an_ordinary_schema_is_left_alone():
    schema = shape(["a"], a={"anyOf": [{"$ref": "#/$defs/A"}, TEXT]}) | {"$defs": {"A": TEXT}}
    assert with_plain_root(schema) is schema


def test_alternatives_become_one_object_that_accepts_each_and_says_what_it_needs():
    mail = shape(["kind", "to"], kind={"const": "mail"}, to=TEXT)
    post = shape(["kind", "street"], kind={"const": "post"}, street=TEXT)
    plain = with_plain_root({"oneOf": [mail, post]})
    assert plain["required"] == ["kind"]
    assert plain["description"] == "Give kind and to; or kind and street."
    valid = Draft202012Validator(plain).is_valid
    assert valid({"kind": "mail", "to": "a"}) and valid({"kind": "post", "street": "b"})
    assert not valid({"kind": "fax"})


def test_a_recursive_reference_at_the_root_keeps_its_meaning():
    node = shape(["name"], name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/N"}})
    plain = with_plain_root({"$ref": "#/$defs/N", "$defs": {"N": node}})
    require_plain_root(plain)
    valid = Draft202012Validator(plain).is_valid
    assert valid({"name": "a", "children": [{"name": "b"}]})
    assert not valid({"name": "a", "children": [{}]})


def test_a_reference_into_an_alternative_does_not_dangle():
    first, second = shape([], a=TEXT), shape([], b={"$ref": "#/anyOf/0/properties/a"})
    assert with_plain_root({"anyOf": [first, second]})["properties"] == {"a": TEXT, "b": TEXT}


def test_the_simple_form_keeps_what_a_model_needs():
    schema = shape(
        ["place", "missing"],
        place={"allOf": [{"$ref": "#/$defs/Place"}], "description": "Where."},
        note={"anyOf": [TEXT, {"type": "null"}], "default": None},
        size={"type": ["integer", "null"], "enum": [1, 2]},
        title={"const": "x"},
        tags={"type": "array"},
    )
    place = shape(["city"], city=TEXT, near={"$ref": "#/$defs/Place"})
    assert simplified(schema | {"$defs": {"Place": place}, "additionalProperties": False}) == shape(
        ["place"],
        place=shape(["city"], city=TEXT, near={"type": "object"}) | {"description": "Where."},
        note=TEXT,
        size={"type": "integer", "description": "One of [1, 2]."},
        title={"type": "string", "enum": ["x"]},
        tags={"type": "array", "items": {}},
    )


def test_references_that_multiply_stay_small():
    levels = {
        f"L{n}": shape([], a={"$ref": f"#/$defs/L{n + 1}"}, b={"$ref": f"#/$defs/L{n + 1}"})
        for n in range(40)
    }
    assert len(json.dumps(simplified({"$ref": "#/$defs/L0", "$defs": levels}))) < 100_000


KEYWORDS = [
    "type",
    "properties",
    "required",
    "items",
    "anyOf",
    "oneOf",
    "allOf",
    "enum",
    "const",
    "$ref",
    "$defs",
    "a",
]
LEAVES = ["object", "array", "null", "a", "#", "#/$defs/a", "#/anyOf/0", 1, True, None]
PARTS = st.recursive(
    st.sampled_from(LEAVES),
    lambda part: st.lists(part, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), part),
    max_leaves=12,
)


@given(st.dictionaries(st.sampled_from(KEYWORDS), PARTS, max_size=4))
def test_whatever_a_server_calls_a_schema_gets_a_plain_root(schema):
    before = json.dumps(schema)
    require_plain_root(with_plain_root(schema))
    require_plain_root(simplified(schema))
    assert json.dumps(schema) == before
