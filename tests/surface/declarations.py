"""The public declarations of a C++ header, one a line. It knows as much C++ as Ingot's formatted headers use."""

import re

TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|::|[\w.]+|\S')
TYPE = re.compile(r"(?:template<.*>)?(?:typedef )?(class|struct|enum class|enum)(?: INGOT_API)?(?: (\w+))?(?::.*)?")


def text_of(tokens):
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(tokens)).replace(",", ", ")


def take_braces(tokens):
    """Removes what follows an opening brace, through the closing one, and returns the inside."""
    inside, depth = [], 1
    while depth := depth + (tokens[0] == "{") - (tokens[0] == "}"):
        inside.append(tokens.pop(0))
    del tokens[0]
    return inside


def is_function(statement):
    """Whether it has parentheses outside template arguments and before any default value, that name no pointer."""
    text = text_of(statement)
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return "operator" in statement or re.match(r"[^=(]*\((?!\*)", text) is not None


def members(tokens, scope, is_type=False, is_visible=True):
    """Fields and virtual functions are numbered, since programs depend on their order."""
    statement, fields, slots = [], 0, 0
    while tokens:
        token = tokens.pop(0)
        if token in ("public", "protected", "private") and tokens[0] == ":":
            is_visible = token != "private"
            del tokens[0]
            continue
        if token == "{":
            inside, head = take_braces(tokens), text_of(statement)
            if head.startswith(("namespace", "extern")):
                name = head.removeprefix("namespace ") + "::" if head.startswith("namespace") else ""
                inner = scope + name
                yield from members(inside, inner, is_visible=not re.match("ingot::.*detail", inner))
                statement = []
                continue
            if kind := TYPE.fullmatch(head):
                inner = f"{scope}{kind[2]}::" if kind[2] else scope
                if is_visible:
                    yield f"{scope} {head}"
                    if kind[1].startswith("enum"):
                        yield from enumerators(inside, inner)
                    else:
                        yield from members(inside, inner, True, kind[1] == "struct")
                del tokens[: tokens.index(";") + 1]
                statement = []
                continue
            is_body = is_function(statement) and statement.count("(") == statement.count(")")
            if not is_body or tokens[:1] in (["{"], [","]):
                statement += ["{", *inside, "}"]
                continue
        elif token != ";":
            statement.append(token)
            continue
        text, place = re.sub(r"\)(noexcept)?:\w.*", r")\1", text_of(statement)), ""
        if text.startswith("virtual"):
            place = f" [slot {(slots := slots + 1)}]"
        elif is_type and not is_function(statement) and not re.match("using|static|friend|struct|class", text):
            place = f" [field {(fields := fields + 1)}]"
        if is_visible and text and not re.fullmatch(r"(class|struct) \w+", text):
            yield f"{scope} {text}{place}"
        statement = []


def enumerators(tokens, scope):
    value = -1
    for entry in filter(None, "".join(tokens).split(",")):
        name, _, given = entry.partition("=")
        value = int(given, 0) if given else value + 1
        yield f"{scope} {name} = {value}"


def declarations(source):
    source = re.sub(r"//.*|/\*.*?\*/", "", source).replace("\\\n", " ")
    macros = [f"#define {name}" for name in re.findall(r"^#define (\w+(?:\(.*?\))?)", source, re.MULTILINE)]
    tokens = TOKEN.findall(re.sub(r"^#.*", "", source, flags=re.MULTILINE))
    return macros + [line.strip() for line in members(tokens, "")]


def declared_name(line):
    """Of a line of `declarations`, or an #include. An operator or a destructor goes by its class."""
    if line.startswith("#"):
        return re.search(r"(\w+)(\.h>|\(.*\))?$", line)[1]
    scope, text = re.fullmatch(r"(?:(\S*):: )?(.*?)(?: \[\w+ \d+\])?", line).groups()
    if "operator" in text:
        return scope.split("::")[-1]
    if kind := TYPE.fullmatch(text):
        return kind[2]
    while (shorter := re.sub(r"<[^<>]*>", " ", text)) != text:
        text = shorter
    return re.findall(r"\w+", re.split(r"[(=\[{]", text)[0])[-1]
