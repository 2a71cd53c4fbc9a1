"""Whether labels meet a selector."""

from debugjob_api.protocol.messages import Json


def requirements_of(selector: Json) -> list[Json]:
    """Of a controller's selector, or of a Service's, which is only a map."""
    is_map = not {"matchLabels", "matchExpressions"} & selector.keys()
    pairs = selector if is_map else selector.get("matchLabels") or {}
    return [
        *({"key": key, "operator": "In", "values": [value]} for key, value in pairs.items()),
        *([] if is_map else selector.get("matchExpressions") or []),
    ]


def selects(selector: Json, labels: Json) -> bool:
    return all(meets(each, labels) for each in requirements_of(selector))


def meets(requirement: Json, labels: Json) -> bool:
    value, wanted = labels.get(requirement["key"]), requirement.get("values") or []
    match requirement["operator"]:
        case "In":
            return value in wanted
        case "NotIn":
            return value not in wanted
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" as operator if str(value).isdecimal() and wanted[0].isdecimal():
            difference = int(str(value)) - int(wanted[0])
            return difference > 0 if operator == "Gt" else difference < 0
    return False


def describe(requirement: Json) -> str:
    values = requirement.get("values") or []
    if requirement["operator"] == "In" and len(values) == 1:
        return f"{requirement['key']}={values[0]}"
    return f"{requirement['key']} {requirement['operator']} {','.join(values)}".rstrip()
