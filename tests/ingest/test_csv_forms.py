"""A table as people save it gives the result of the clean one, or a message that names the ambiguity."""

import gzip
import re

import pytest

from tests.oracle import refusal

CLEAN = """id,city,price,rooms,label
a,Köln,1250.5,3,dear
b,Bonn,,2,cheap
c,Köln,980.25,1,cheap
d,Ulm,2300,4,dear
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
RECORDS = [
    {"city": "Köln", "price": 1250.5, "rooms": 3},
    {"city": "Bonn", "price": None, "rooms": 2},
    {"city": "Köln", "price": 980.25, "rooms": 1},
    {"city": "Ulm", "price": 2300, "rooms": 4},
]
HEAD, BODY = CLEAN.split("\n", 1)

FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Flats\n" + CLEAN,
    "title with a comma": "Flats, 2026\n\n" + CLEAN,
    "padded title": "Flats,,,,\nExported:,2026-01-02,,,\n,,,,\n" + CLEAN,
    "title of two lines": '"Flats\nto let",,,,\n' + CLEAN,
    "everything at once": ("\ufeffFlats;;;;\n\n" + SEMICOLONS + ";;;;\n").replace("\n", "\r\n"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "rows of delimiters": CLEAN.replace("cheap\n", "cheap\n,,,,\n"),
    "rows of spaces": CLEAN.replace("cheap\n", "cheap\n   \n"),
    "padded cells": CLEAN.replace(",", " , "),
    "non-breaking spaces": CLEAN.replace(",", "\u00a0,"),
    "cased headers": "ID,City,PRICE,Rooms, Label \n" + BODY,
    "all quoted": re.sub(r"(?m)(?:^|(?<=,))(?=.)([^,\n]*)", r'"\1"', CLEAN),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"').replace("2300", '"2,300"'),
    "thousands in points": SEMICOLONS.replace("1250", "1.250").replace("2300", "2.300"),
    "thousands in spaces": SEMICOLONS.replace("1250", "1\u202f250").replace("2300", "2 300"),
    "exponents": CLEAN.replace("2300", "2.3E+03"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    **{f"{word} for empty": CLEAN.replace(",,", f",{word},") for word in ("NA", "#N/A", "NaN", "null", "-", "?", " ")},
}


def upload(server, name, content, **options):
    return server.http.post(f"/collections/{name}/import", content=content, params=options)


def assert_clean(client, name, reply):
    assert reply.is_success, reply.text
    assert [(name.lower(), count) for name, count in reply.json()["filled"].items()] == [("price", 1)]
    rows = client.get(name, include=["record", "label", "vector"])
    assert [{name.lower(): value for name, value in record.items()} for record in rows.records] == RECORDS
    assert (rows.ids.tolist(), rows.labels.tolist()) == (list("abcd"), ["dear", "cheap", "cheap", "dear"])
    assert rows.vectors[1].tolist() == [1, 0, 0, 1250.5, 2]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(server, client, name, form):
    assert_clean(client, name, upload(server, name, FORMS[form].encode(), models="{}"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_and_then_read(server, client, name, encoding):
    assert "`encoding`" in refusal(upload(server, name, CLEAN.encode(encoding)), 422, "invalid_file")
    assert_clean(client, name, upload(server, name, CLEAN.encode(encoding), encoding=encoding))


def test_gzip(server, client, name):
    assert_clean(client, name, upload(server, name, gzip.compress(CLEAN.encode())))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("980.25", "98O.25"), ["line 4", "'price'", "98O.25"]),
        ("Flats\n\n" + CLEAN.replace("\n", "\n\n").replace("980.25", "$980"), ["line 9", "'price'", "$980"]),
        (CLEAN.replace("980.25", "inf"), ["line 4", "'price'"]),
        (CLEAN.replace("980.25", "1e300"), ["line 4", "'price'", "finite"]),
        (CLEAN.replace("980.25", "980,25"), ["line 4", "6 cells"]),
        (CLEAN.replace("980.25", '"980,25"').replace("2300", "2300.5"), ["line 4", "'price'", "`decimal`"]),
        (CLEAN + "e,Ulm\n", ["line 6", "2 cells"]),
        (CLEAN + "Total,,4530.75,10,\n", ["line 6", "total"]),
        (CLEAN + HEAD + "\n", ["line 6", "'price'"]),
        (CLEAN.replace("c,Köln", "a,Köln"), ["line 4", "line 2", "'a'"]),
        (CLEAN.replace("c,Köln", ",Köln"), ["line 4", "'id'", "empty"]),
        (CLEAN.replace("3,dear", '3,"dear'), ["line 2", "quote"]),
        (CLEAN.replace("rooms", "Price"), ["'price'", "'Price'"]),
        (CLEAN.replace("label", "target"), ["line 2", "'target'", '"label"']),
        ("a;b\n1.250;2\n3.500;4\n", ["line 2", "'a'", "`decimal`"]),
        ('a,b\n"1,250",2\n"3,500",4\n', ["line 2", "'a'", "`decimal`"]),
        ("x\n1,5\n2,5\n", ["line 1", "`header`"]),
        ("a,b\nx,1,7\ny,3,4\nx,5,6\n", ["line 1", "`header`"]),
        ("country,2019,2021\nPeru,3,4\nChad,5,6\n", ["line 1", "header or a row"]),
        ("2019,2020\n3,4\n5,6\n", ["line 1", "header or a row"]),
        ('id,vector\n1,"[1, 2]"\n2,"[3]"\n', ["line 3", "'vector'", "1 values"]),
        ("name,city,\nann,Bonn,x\nbob,Rom,y\n", ["line 1", "`header`"]),
        ("#f00,1.5,\n#0f0,2.5,3\n#0f0,2.5,4\n", ["line 1", "`header`"]),
        (HEAD, ["no rows"]),
        ("", ["no rows"]),
    ],
)
def test_what_cannot_be_read_one_way_is_named(server, name, text, words):
    reply = upload(server, name, text.encode())
    assert reply.status_code == 422
    assert all(word in reply.json()["error"]["message"] for word in words), reply.text
    assert server.http.get(f"/collections/{name}").status_code == 404


@pytest.mark.parametrize(
    ("text", "options", "vectors"),
    [
        ("1,2.5\n3,4\n", {}, [[1, 2.5], [3, 4]]),
        ("# x y\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", {}, [[1, 2.5], [3, 4]]),
        ("1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", {}, [[1, 2.5], [3, 4]]),
        (",0,1\n0,1.5,2\n1,3,4\n", {}, [[1.5, 2], [3, 4]]),
        (",2010,2015\n0,1.5,2\n1,3,4\n", {}, [[1.5, 2], [3, 4]]),
        ("# label,x,y\n0,1.5,2\n1,3,4\n", {}, [[1.5, 2], [3, 4]]),
        ("# made by hand\n# label x y\n0 1.5 2\n1 3 4\n", {}, [[1.5, 2], [3, 4]]),
        ("1.5,2,x\n3,4,x\n", {"columns": '{"2": "label"}'}, [[1.5, 2], [3, 4]]),
        ("a;b\n1.250;2\n3.500;4\n", {"decimal": ","}, [[1250, 2], [3500, 4]]),
        ("2019,2020\n3,4\n5,6\n", {"header": 1}, [[3, 4], [5, 6]]),
        ('id,embedding\n1,"[1, 2]"\n2,[ 3.  4.]\n', {}, [[1, 2], [3, 4]]),
    ],
)
def test_tables_of_other_shapes(server, client, name, text, options, vectors):
    reply = upload(server, name, text.encode(), **options)
    assert reply.is_success, reply.text
    assert client.get(name).vectors.tolist() == vectors


def test_text_that_looks_like_something_else_stays_text(server, client, name):
    text = "id,x,zip,country,day,label\n007,1,01067,NA,2026-01-02,1\n7,2,80331,DE,2026-01-03,x\n"
    upload(server, name, text.encode()).raise_for_status()
    upload(server, name, b"id,x,zip,country,day,label\n8,3,80331,DE,,1\n").raise_for_status()
    rows = client.get(name, include=["record", "label", "metadata"])
    assert (rows.ids.tolist(), rows.labels.tolist()) == (["007", "7", "8"], ["1", "x", "1"])
    assert (rows.records[0], rows.metadata[0]) == ({"x": 1, "zip": "01067", "country": "NA"}, {"day": "2026-01-02"})


@pytest.mark.parametrize(("late", "value"), [(" 7.5 ", 7.5), ("", 1), ("x", None)])
def test_a_change_of_form_far_down_the_file(server, client, name, late, value):
    reply = upload(server, name, ("a,b\n" + "1,2\n" * 5000 + f"{late},2\n").encode(), index="brute")
    if value is None:
        assert "line 5002, column 'a'" in refusal(reply, 422, "invalid_value")
    else:
        assert client.get(name, [5000]).vectors.tolist() == [[value, 2]]


@pytest.mark.parametrize(
    ("first", "added", "labels"),
    [
        ("1\n2", "1\nother", [1, 2, 1, "other"]),
        ("TRUE\nNA", "false\nTrue", [True, None, False, True]),
        ("cat\nNA", "NA\ndog", ["cat", None, None, "dog"]),
        ("EU\nNA", "NA\nEU", ["EU", "NA", "NA", "EU"]),
    ],
)
def test_labels_keep_their_meaning_from_file_to_file(server, client, name, first, added, labels):
    for cells in (first, added):
        upload(server, name, "x,label\n" + "".join(f"1.5,{cell}\n" for cell in cells.split())).raise_for_status()
    assert repr(client.get(name).labels.tolist()) == repr(labels)
