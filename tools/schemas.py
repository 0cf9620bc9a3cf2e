"""Writes src/network/schemas.inc: the signature of each ONNX operator, from the installed onnx package."""

from pathlib import Path

import onnx.defs

TABLE = Path(__file__).parent.parent / "src/network/schemas.inc"
MANY = 2**31 - 1


def signature(schema: onnx.defs.OpSchema) -> str:
    counts = [schema.min_input, schema.max_input, schema.min_output, schema.max_output]
    attributes = " ".join(
        f"{name}{'!' if attribute.required else ':'}{int(attribute.type)}"  # type: ignore[call-overload]
        for name, attribute in sorted(schema.attributes.items())
    )
    numbers = ", ".join("many" if count == MANY else str(count) for count in counts)
    return f'{numbers}, "{attributes}"' + (", true" if schema.deprecated else "")


def table() -> str:
    lines = [
        "// Written by tools/schemas.py. An operator has a new row for each operator set that changes its signature."
    ]
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""]
    last = None
    for schema in sorted(schemas, key=lambda schema: (schema.name, schema.since_version)):
        if (schema.name, signature(schema)) != last:
            lines.append(f'{{"{schema.name}", {schema.since_version}, {signature(schema)}}},')
        last = (schema.name, signature(schema))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())
