"""JSON messages for the differential fuzz: awkward ones, damaged ones, and ordinary ones."""

import base64
import json
import struct

KEYS = ["a", "b", "c", "n", "t", "w", "v", "e", "skip", "a.b", "", "é", "0", "label", "Label"]
KEYS += ["k" * 13, "k" * 14, "k" * 254, "abcde", "abcdef", "abcdefgh", "__deleted", "indices"]
KEYS += ["\\u00e9", "\\u0061", 'q\\"']
SCALARS = r"""0 -0 1 -1 1.0 2.50 1e2 1E-2 1e+400 1e-400 0e999999999999999999999 -0.0
    9007199254740993
    0.1234567890123456789012 123456789012345678 1234567890123456789 4.9e-324 12345678
    01 -01.5 1. -.5 1.e2 0.5e 1.2.3 --1 1234567. 123456.7 1700000000.123 1700000000.1234567 0.0001
    0.00001 1e16 9999999999999998.0 -123456789012345678901234567890 -99 -99.0 "-9.9e1" "-099" "n/a"
    true false null NaN Infinity -Infinity "" "NA" "?" "null" "x" "X" "1" "2.0" "007" "+1" ".5" "5."
    "1e3" "1e" "-" "yes" "é" "東京" "😀" "a\nb" "\u00e9" "-0" "NaN" "-0.0" "02.0" "x.0" "1E5" "E"
    "True" "FALSE" "true" "Truer" "Fals" "\u004eA" "\u0031" "\ud83d\ude00" "\ud83d" "\ude00x" "\u12"
    "\ud83d\u0041" "\x" "\u0000" "\/\\\"\b\f\r\t" "{}" "[1]" "e30=" "12345678a"
    123456789""".split()  # noqa: SIM905
DAMAGE = [
    b"",
    *(bytes([byte]) for byte in b'{}[],:"\\ \n\t\0-+.eu019\x1f\x7f\x80\xc3\xed\xf4\xff/'),
]
WORDS = "free Free OFFER a_b 42 3.5 it's Köln ŁÓDŹ Straße İstanbul".split()  # noqa: SIM905
WORDS += ["Σήμερα", "ΟΔΟΣ", "東京", "Привет", "😀", "½"]


def number(draw):
    kind = draw.randrange(6)
    if kind == 5:
        return repr(draw.gauss() * 10 ** draw.randint(-5, 17))
    if kind == 4:
        return f"{draw.gauss() * 10 ** draw.randint(0, 8):.{draw.randint(0, 7)}f}"
    if kind == 0:
        spelled = repr(struct.unpack("d", draw.randbytes(8))[0])
        return spelled.replace("nan", "1").replace("inf", "1")
    if kind == 1:
        return f"{draw.randrange(10 ** draw.randint(1, 25))}e{draw.randint(-70, 70)}"
    return f"{draw.gauss() * 10 ** draw.randint(-5, 22):.{draw.randint(0, 17)}f}"


def sentence(draw):
    return draw.choice([" ", ", ", ". ", "\n"]).join(draw.choices(WORDS, k=draw.randrange(8)))


def any_text(draw):
    tops = draw.choices([0x7F, 0x24F, 0x3FF, 0xD7FF, 0x1FFFF, 0x10FFFF], k=draw.randrange(6))
    text = "".join(chr(draw.randint(0, top)) + draw.choice(["", "", "Σ", "Δ", " "]) for top in tops)
    text = text.encode(errors="ignore").decode() + sentence(draw)
    return text * (60 if draw.random() < 0.03 else 1) + "y" * 250 * (draw.random() < 0.03)


def encoded(draw, text):
    data = text.encode()
    forms = [data, data, base64.b64encode(data), base64.urlsafe_b64encode(data).rstrip(b"=")]
    return json.dumps(draw.choice(forms).decode(), ensure_ascii=draw.random() < 0.5)


def vector(draw):
    def listed(make):
        return f"[{', '.join(make() for _ in range(size + (draw.random() < 0.05)))}]"

    size = draw.randrange(4)
    indices = listed(lambda: value(draw, 4) if draw.random() < 0.05 else str(draw.randrange(20)))
    values = listed(lambda: value(draw, 3) if draw.random() < 0.1 else number(draw))
    members = [f'"indices": {indices}', f'"values":{values} ', '"size":20', '"type":0', '"ids":[]']
    chosen = [each for each in members[:4] if draw.random() < 0.85]
    chosen += draw.choices(members, k=draw.random() < 0.1)
    return "{" + ",".join(draw.sample(chosen, len(chosen))) + "}"


def value(draw, depth):
    kind = draw.random()
    if kind < 0.12 and depth < 4:
        return record(draw, depth + 1)
    if kind < 0.22 and depth < 4:
        return f"[{','.join(value(draw, depth + 1) for _ in range(draw.randrange(4)))}]"
    if kind > 0.85:
        return json.dumps(any_text(draw), ensure_ascii=draw.random() < 0.5)
    return draw.choice(SCALARS) if kind < 0.55 else draw.choice(["%s", '"%s"']) % number(draw)


def value_for(draw, key, depth):
    if key in ("v", "e") and depth < 4 and draw.random() < 0.8:
        return (
            vector(draw)
            if key == "v"
            else encoded(
                draw, value(draw, depth + 1) if draw.random() < 0.3 else record(draw, depth + 2)
            )
        )
    return value(draw, depth)


def record(draw, depth=0):
    gap = draw.choice(["", "", " ", "\n\t"])
    if draw.random() < 0.3:  # the same keys again and again, as the scanner expects
        members = [
            f'"{key}":{value_for(draw, key, 4)}' for key in ("abcde", "0", "c", "t", "k" * 14)
        ]
        return '{"label":1,' + ",".join(members + members[1:] * (draw.random() < 0.05)) + "}"
    keys = sorted(draw.sample(KEYS, draw.randrange(5))) + draw.choices(KEYS, k=draw.random() < 0.1)
    pairs = [(key, value_for(draw, key, depth)) for key in keys]
    pairs += [("label", draw.choice(["0", "1", "1", '"x"']))] * (draw.random() < 0.9)
    return "{" + f",{gap}".join(f'"{key}":{gap}{text}' for key, text in pairs) + gap + "}"


def enveloped(draw, text, settings, other):
    """Puts the record where the settings look for it."""
    packed = settings.get("encoded", ())
    if "root" in settings:
        text = encoded(draw, text) if "a.b" in packed and text != "null" else text
        if draw.random() < 0.2:
            return f'{{"a.b":{text},"skip":{other}}}'
        text = f'{{"b":{text},"c":{other}}}'
        text = encoded(draw, text) if "a" in packed else text
    return f'{{"skip":{other},"a":{text}}}' if "root" in settings or "label" in settings else text


def awkward(draw, settings):
    """Often malformed, cut off, too deep or too long."""
    text = record(draw) if draw.random() < 0.95 else value(draw, 3)
    if draw.random() < 0.01:
        levels, key = draw.randint(27, 33), draw.choice(["skip", "b"])
        text = f'{{"label":1,"{key}":{"[" * levels}1{"]" * levels}}}'
    if draw.random() < 0.0003:
        items = map(draw.choice(["{}", '"w{}"', "null"]).format, range(draw.randint(9999, 10_001)))
        text = f'{{"label":1,"{draw.choice(["t", "b", "skip"])}":[{",".join(items)}]}}'
    data = enveloped(draw, text, settings, value(draw, 2)).encode()
    data = bytearray(draw.choice([b"", b"", b"", b"", b"\0\0\0\0\1", b"\xef\xbb\xbf"]) + data)
    if draw.random() < 0.0003:
        data += b" " * ((1 << 20) - len(data) + draw.randrange(2))
    while draw.random() < 0.25:
        at = draw.randrange(len(data) + 1)
        data[at : at + draw.choice([0, 1, 1, 1, 999])] = draw.choice(DAMAGE)
    return bytes(data)


def ordinary(draw, settings):
    """Valid, as a program would write it."""
    if draw.random() < 0.03:
        return None
    indices = sorted(draw.sample(range(50), draw.randrange(5)))
    inner = {"city": draw.choice(WORDS), "age": draw.choice([draw.randrange(99), -99, None])}
    fields = {
        "label": draw.randrange(2),
        "n": draw.choice(
            [draw.gauss(), draw.randrange(10**20), "NA" if "missing" not in settings else "n/a"]
        ),
        "c": draw.choice([draw.randrange(10**25), 1.7e9 + draw.random(), round(draw.gauss(), 3)]),
        "t": sentence(draw),
        "w": draw.choice([1, 0.5, None]),
        "b": draw.choices(WORDS, k=draw.randrange(200) // 20 ** draw.randrange(2)),
        "é": [{"x": draw.random(), "y": [True, 2]} for _ in range(draw.randrange(3))],
        "v": {"size": 50, "indices": indices, "values": [draw.random() for _ in indices]},
        "e": json.loads(encoded(draw, json.dumps(inner))) if "encoded" in settings else inner,
        "__deleted": draw.choice(["false"] * 9 + ["true"]),
    }
    kept = {key: each for key, each in fields.items() if key == "label" or draw.random() < 0.8}
    text = json.dumps(kept, ensure_ascii=draw.random() < 0.5)
    is_delete = "root" in settings and draw.random() < 0.05
    return enveloped(draw, "null" if is_delete else text, settings, json.dumps(inner)).encode()
