"""Rust's syntax for the types, bounds and signatures in rustdoc's JSON."""

from collections.abc import Callable, Iterable

from rustdoc import Json


def tagged(value: Json) -> tuple[str, Json]:
    """The variant of a serialised enum, and its content."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts: Iterable[str]) -> str:
    inside = ", ".join(parts)
    return f"<{inside}>" if inside else ""


class Printer:
    """`name` gives the name of the item that a path refers to, and is told of bounds."""

    def __init__(self, name: Callable[[Json, bool], str]) -> None:
        self.name = name
        self.is_in_bound = False

    def type(self, value: Json) -> str:
        match tagged(value):
            case (("generic" | "primitive"), text):
                return "!" if text == "never" else str(text)
            case "resolved_path", path:
                return self.path(path)
            case "tuple", members:
                return f"({', '.join(map(self.type, members))}{',' * (len(members) == 1)})"
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", reference:
                lifetime = f"{reference['lifetime']} " if reference["lifetime"] else ""
                return (
                    f"&{lifetime}{'mut ' * reference['is_mutable']}{self.type(reference['type'])}"
                )
            case "raw_pointer", pointer:
                return (
                    f"*{'mut' if pointer['is_mutable'] else 'const'} {self.type(pointer['type'])}"
                )
            case "impl_trait", bounds:
                return "impl " + " + ".join(map(self.bound, bounds))
            case "dyn_trait", dynamic:
                return "dyn " + " + ".join(self.path(each["trait"]) for each in dynamic["traits"])
            case "function_pointer", pointer:
                inputs = [kind for _, kind in pointer["sig"]["inputs"]]
                return "fn" + self.call(inputs, pointer["sig"]["output"])
            case "qualified_path", path:
                owner = self.type(path["self_type"])
                if path["trait"] and path["trait"]["path"]:
                    owner = f"<{owner} as {self.path(path['trait'])}>"
                return f"{owner}::{path['name']}{self.arguments(path['args'])}"
        raise ValueError(f"unknown type: {value}")

    def path(self, path: Json) -> str:
        return self.name(path, self.is_in_bound) + self.arguments(path["args"])

    def call(self, inputs: list[Json], output: Json) -> str:
        return f"({', '.join(map(self.type, inputs))})" + self.returns(output)

    def returns(self, output: Json) -> str:
        return f" -> {self.type(output)}" if output else ""

    def arguments(self, arguments: Json) -> str:
        if arguments is None:
            return ""
        kind, given = tagged(arguments)
        if kind == "parenthesized":
            return self.call(given["inputs"], given["output"])
        return angled([*map(self.term, given["args"]), *map(self.constraint, given["constraints"])])

    def term(self, term: Json) -> str:
        kind, value = tagged(term)
        return (
            self.type(value) if kind == "type" else value if kind == "lifetime" else value["expr"]
        )

    def constraint(self, constraint: Json) -> str:
        kind, value = tagged(constraint["binding"])
        rest = f" = {self.term(value)}" if kind == "equality" else f": {self.bounds(value)}"
        return f"{constraint['name']}{self.arguments(constraint['args'])}{rest}"

    def bounds(self, bounds: list[Json]) -> str:
        inner = Printer(self.name)
        inner.is_in_bound = True
        return " + ".join(map(inner.bound, bounds))

    def bound(self, bound: Json) -> str:
        kind, value = tagged(bound)
        if kind == "outlives":
            return str(value)
        if kind == "use":
            return f"use<{', '.join(tagged(each)[1] for each in value)}>"
        maybe = "?" * (value["modifier"] == "maybe")
        return str(self.for_all(value["generic_params"]) + maybe + self.path(value["trait"]))

    def for_all(self, parameters: list[Json]) -> str:
        return f"for{angled(each['name'] for each in parameters)} " if parameters else ""

    def bounded(self, name: str, bounds: list[Json]) -> str:
        return f"{name}: {self.bounds(bounds)}" if bounds else name

    def parameters(self, generics: Json) -> str:
        def parameter(name: str, kind: str, about: Json) -> str:
            if kind == "lifetime":
                return f"{name}: {' + '.join(about['outlives'])}" if about["outlives"] else name
            if kind == "const":
                return f"const {name}: {self.type(about['type'])}"
            default = f" = {self.type(about['default'])}" if about["default"] else ""
            return self.bounded(name, about["bounds"]) + default

        stated = [(each["name"], *tagged(each["kind"])) for each in generics["params"]]
        return angled(parameter(*each) for each in stated if not each[2].get("is_synthetic"))

    def clauses(self, generics: Json) -> str:
        def clause(kind: str, about: Json) -> str:
            if kind == "lifetime_predicate":
                return f"{about['lifetime']}: {' + '.join(about['outlives'])}"
            subject = self.for_all(about["generic_params"]) + self.type(about["type"])
            return self.bounded(subject, about["bounds"])

        clauses = [clause(*tagged(each)) for each in generics["where_predicates"]]
        return f" where {', '.join(clauses)}" if clauses else ""

    def function(self, name: str, function: Json) -> str:
        def argument(name: str, kind: Json) -> str:
            text = self.type(kind)
            is_plain_self = name == "self" and text.endswith("Self")
            return text.removesuffix("Self") + name if is_plain_self else f"{name}: {text}"

        header, generics, signature = function["header"], function["generics"], function["sig"]
        keywords = "const " * header["is_const"] + "unsafe " * header["is_unsafe"]
        arguments = ", ".join(argument(*each) for each in signature["inputs"])
        return (
            f"{keywords}fn {name}{self.parameters(generics)}({arguments})"
            f"{self.returns(signature['output'])}{self.clauses(generics)}"
        )
