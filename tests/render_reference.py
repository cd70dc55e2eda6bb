"""`make reference`: renders docs/reference.md from the docstrings.

griffe reads the source and parses the docstrings. The layout is ours, so that each name appears
under the module from which a user imports it, and never under the private one that defines it.
"""

import re
import subprocess
import sys
from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "docs/reference.md"
MODULES = [
    "specstatus",
    "specstatus.kinds",
    "specstatus.controller",
    "specstatus.kopf",
    "specstatus.sandbox",
    "specstatus.sandbox.fixtures",
]
# Users get these from a Sandbox, and never import or construct them.
SANDBOX_PARTS = [
    "specstatus.client.Client",
    "specstatus.sandbox.node.Node",
    "specstatus.sandbox.audit.AuditLog",
    "specstatus.sandbox.audit.Request",
]
# Users cannot import these type aliases, so the page shows what each stands for.
PRIVATE_ALIASES = [
    "specstatus.resources.Key",
    "specstatus.rollout.states.Workload",
    "specstatus.controller.process.program.Lifespan",
    "specstatus.kopf.connection.Credentials",
]
# Only the library calls these, although their names have no underscore.
INTERNAL = {"ApiError.from_response", "Node.start", "Node.stop"}
# The fields of a private base stand with those of its subclass.
HIDDEN_BASES = ("Generic", "Definition")
TITLES = {"parameters": "Arguments", "attributes": "Attributes", "raises": "Raises"}
INTRODUCTION = """\
<!-- Rendered from the docstrings by `make reference`. Do not edit. -->

# Reference

These names keep working in later releases. Import each from the module under which it stands here.
All other names and modules are private. [The glossary](glossary.md) explains words such as parent,
child, pass and obstacle."""


def load(source=ROOT / "operator"):
    return griffe.load("specstatus", search_paths=[source], allow_inspection=False)


def exported(package, path):
    module = package.modules_collection[path]
    members = [module[str(name)] for name in module.exports]
    return [member.final_target if member.is_alias else member for member in members]


def sandbox_parts(package):
    return [package.modules_collection[path] for path in SANDBOX_PARTS]


def public_objects(package):
    return [each for path in MODULES for each in exported(package, path)] + sandbox_parts(package)


def methods(item):
    """Its public methods and properties."""
    return [
        member
        for name, member in item.members.items()
        if item.is_class and not name.startswith("_") and f"{item.name}.{name}" not in INTERNAL
        if member.is_function or "property" in member.labels
    ]


def undocumented(package):
    items = [each for item in public_objects(package) for each in (item, *methods(item))]
    return [item.path for item in items if not item.docstring]


def render(package):
    contents, chapters = ["| Module | Names |", "|---|---|"], []
    for path in MODULES:
        items = exported(package, path)
        contents.append(f"| {link(path)} | {', '.join(link(item.name) for item in items)} |")
        summary = package.modules_collection[path].docstring.value.partition("\n\n")[0]
        chapters += [f"## `{path}`", prose(summary)]
        chapters += [block for item in items for block in entry(item, package)]
    chapters += ["## The parts of a Sandbox", "A `Sandbox` gives you these. Do not import them."]
    chapters += [block for item in sandbox_parts(package) for block in entry(item, package)]
    return format_code("\n\n".join([INTRODUCTION, "\n".join(contents), *chapters]) + "\n")


def format_code(page):
    """ruff wraps the long signatures, as `make lint` wants them."""
    command = [sys.executable, "-m", "ruff", "format", f"--stdin-filename={REFERENCE}"]
    return subprocess.check_output(command, input=page, encoding="utf-8", cwd=ROOT)


def link(name):
    return f"[`{name}`](#{name.lower().replace('.', '')})"


def entry(item, package):
    yield f"### `{item.name}`"
    if item.is_class:
        outline = class_outline(item, package)
    else:
        outline = signature(item) if item.is_function else f"{item.name} = {item.value}"
    yield code(outline, package)
    yield from description(item)
    for method in methods(item):
        yield f"#### `{item.name}.{method.name}`"
        yield code(signature(method) if method.is_function else declaration(method), package)
        yield from description(method)


def code(text, package):
    for path in PRIVATE_ALIASES:
        alias = package.modules_collection[path]
        text = re.sub(rf"\b{alias.name}\b", str(alias.value), text)
    # Writer has a method named list, so its source must say builtins.list.
    return "```python\n" + re.sub(r"\bbuiltins\.", "", text) + "\n```"


def signature(function):
    parts = []
    for parameter in function.parameters:
        kind = parameter.kind.name
        if kind == "keyword_only" and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if kind.startswith("var_"):
            stars = "*" if kind == "var_positional" else "**"
            parts.append(f"{stars}{parameter.name}: {parameter.annotation}")
        elif parameter.name != "self":
            default = "" if parameter.default is None else f" = {parameter.default}"
            parts.append(f"{parameter.name}: {parameter.annotation}{default}")
    keyword = "async def" if "async" in function.labels else "def"
    return f"{keyword} {function.name}({', '.join(parts)}) -> {function.returns}: ..."


def class_outline(cls, package):
    bases = [str(base) for base in cls.bases if not str(base).startswith(HIDDEN_BASES)]
    body = []
    if sections(cls, "parameters"):
        body = [signature(cls["__init__"])]
    elif "dataclass" in cls.labels or is_model(cls):
        body = list(fields(cls, public_objects(package)))
    return "\n    ".join([f"class {cls.name}({', '.join(bases)}):", *(body or ["..."])])


def is_model(cls):
    return any(base.name == "Model" for base in cls.mro())


def fields(cls, public, prefix=""):
    """A private model has no entry of its own, so its fields appear as paths, like spec.paused."""
    hidden = [base for base in cls.resolved_bases if base.name in HIDDEN_BASES]
    inherited = {name: field for base in hidden for name, field in base.attributes.items()}
    own = {name: field for name, field in cls.attributes.items() if not field.is_alias}
    for name, field in (inherited | own).items():
        if name.startswith("_") or "property" in field.labels:
            continue
        repeated = re.fullmatch(r"tuple\[(\w+), \.\.\.\]", str(field.annotation))
        inner = cls.module.classes.get(repeated[1] if repeated else str(field.annotation))
        if inner and not inner.is_alias and inner not in public:
            yield from fields(inner, public, f"{prefix}{name}{'[i]' if repeated else ''}.")
        else:
            yield prefix + declaration(field)


def declaration(attribute):
    annotation = f": {attribute.annotation}" if attribute.annotation else ""
    value = re.sub(r"field\(default_factory=dict.*", "{}", str(attribute.value))
    return attribute.name + annotation + ("" if attribute.value is None else f" = {value}")


def sections(item, *kinds):
    options = {"returns_multiple_items": False, "returns_named_value": False, "warnings": False}
    parsed = item.docstring.parse("google", **options)
    return [section for section in parsed if not kinds or section.kind.value in kinds]


def description(item):
    for section in sections(item):
        kind = section.kind.value
        if kind == "text":
            yield prose(section.value)
        elif kind == "returns":
            yield f"**Returns:** {prose(section.value[0].description)}"
        else:
            yield f"**{TITLES[kind]}:**"
            yield "\n".join(bullet(row) for row in section.value)


def bullet(row):
    name = getattr(row, "name", row.annotation)  # An exception has only a type.
    return f"- `{name}`: " + prose(row.description).replace("\n", "\n  ")


def prose(text):
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", text)


if __name__ == "__main__":
    REFERENCE.write_text(render(load()), encoding="utf-8")
