"""Message classes for inference.proto.

They live in a pool of their own, since clients such as tritonclient register the same names in the default one.
Reading the file at import spares both protoc and generated code, which would be tied to a protobuf version.
"""

import re
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "inference.GRPCInferenceService"
SOURCE = re.sub("//.*", "", files("ingot.serve").joinpath("inference.proto").read_text())


def read_messages() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", package="inference", syntax="proto3")
    enums = dict(re.findall(r"enum (\w+) {(.*?)}", SOURCE, re.DOTALL))
    for name, body in enums.items():
        values = [{"name": value, "number": int(number)} for value, number in re.findall(r"(\w+) = (\d+);", body)]
        file.enum_type.add(name=name, value=values)
    for name, body in re.findall(r"message (\w+) {(.*?)}", SOURCE, re.DOTALL):
        message = file.message_type.add(name=name)
        for repeated, kind, field_name, number in re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", body):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_ENUM if kind in enums else field.TYPE_MESSAGE
                field.type_name = f".inference.{kind}"
    pool = descriptor_pool.DescriptorPool()
    descriptors = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(descriptor) for name, descriptor in descriptors.items()}


MESSAGES = read_messages()
# The classes of each method's request and response.
METHODS = {
    name: (MESSAGES[request], MESSAGES[response])
    for name, request, response in re.findall(r"rpc (\w+)\((\w+)\) returns \((\w+)\)", SOURCE)
}
