"""Reads rustdoc's JSON (format 57), and prints its types as Rust that another crate can write."""

from collections.abc import Iterator
from typing import Any

Json = Any

# Modules of other crates whose items are not also in the module above.
NESTED = {"atomic", "mpsc", "fd", "de", "sys", "signal"}


def kind_of(tagged: Json) -> str:
    """The name of an enum's variant, as serde writes it."""
    return tagged if isinstance(tagged, str) else str(next(iter(tagged)))


class Crate:
    """One crate's public items."""

    def __init__(self, name: str, document: Json, workspace: dict[str, "Crate"]) -> None:
        self.document = document
        self.workspace = workspace
        self.exports = list(self.walk(name, self.item(document["root"])))
        self.public = {self.origin(item["id"]): path for path, item in reversed(self.exports) if "use" not in item["inner"]}

    def item(self, id: int) -> Json:
        return self.document["index"][str(id)]

    def origin(self, id: int) -> tuple[str, ...]:
        """Where an item is defined, which may be in a private module."""
        return tuple(self.document["paths"].get(str(id), {}).get("path", ()))

    def walk(self, prefix: str, module: Json) -> Iterator[tuple[str, Json]]:
        for item in map(self.item, module["inner"]["module"]["items"]):
            use = item["inner"].get("use")
            if use and str(use["id"]) in self.document["index"]:
                item = self.item(use["id"])
            path = prefix if use and use["is_glob"] else f"{prefix}::{use['name'] if use else item['name']}"
            if "module" in item["inner"]:
                yield from self.walk(path, item)
            else:
                yield path, item

    def is_nameable(self, id: int) -> bool:
        origin = self.origin(id)
        return bool(origin) and (origin[0] not in self.workspace or origin in self.workspace[origin[0]].public)

    def path(self, id: int) -> str:
        """A path by which users reach an item."""
        crate, *modules, name = origin = self.origin(id)
        if crate in self.workspace:
            return self.workspace[crate].public[origin]
        if crate in ("alloc", "core", "std"):
            return "::".join(["std", modules[0], *(module for module in modules[1:2] if module in NESTED), name])
        return "::".join([crate.removesuffix("_core"), *(module for module in modules if module in NESTED), name])


class Printer:
    """Prints types, with `own` in place of `Self`."""

    def __init__(self, crate: Crate, own: str = "") -> None:
        self.crate = crate
        self.own = own

    def type(self, tagged: Json) -> str:
        kind = kind_of(tagged)
        inner = tagged[kind]
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic":
                return self.own if inner == "Self" else str(inner)
            case "primitive":
                return str(inner)
            case "tuple":
                return f"({''.join(f'{self.type(member)},' for member in inner)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.pointee(inner['type'])}"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                bounds = [self.path(bound["trait"]) for bound in inner["traits"]] + [inner["lifetime"]]
                return f"dyn {' + '.join(filter(None, bounds))}"
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
            case "function_pointer":
                inputs = ", ".join(self.type(kind) for _, kind in inner["sig"]["inputs"])
                return f"fn({inputs}){self.output(inner['sig'])}"
        raise NotImplementedError(f"a type of the kind {kind}")

    def pointee(self, tagged: Json) -> str:
        text = self.type(tagged)
        return f"({text})" if kind_of(tagged) in ("impl_trait", "dyn_trait") and " + " in text else text

    def output(self, signature: Json) -> str:
        return f" -> {self.type(signature['output'])}" if signature["output"] else ""

    def path(self, path: Json, more: list[str] | None = None) -> str:
        name, given = self.crate.path(path["id"]), path["args"] or {}
        if call := given.get("parenthesized"):
            return f"{name}({', '.join(map(self.type, call['inputs']))}){self.output(call)}"
        angled = given.get("angle_bracketed", {"args": [], "constraints": []})
        arguments = [self.type(each["type"]) if "type" in each else each["lifetime"] for each in angled["args"]]
        arguments += [f"{each['name']} = {self.type(each['binding']['equality']['type'])}" for each in angled["constraints"]]
        arguments += more or []
        return f"{name}<{', '.join(arguments)}>" if arguments else name

    def bounds(self, bounds: list[Json]) -> str:
        def show(bound: Json) -> str:
            if trait := bound.get("trait_bound"):
                return ("?" if trait["modifier"] == "maybe" else "") + self.path(trait["trait"])
            return str(bound.get("outlives") or f"use<{', '.join(each[kind_of(each)] for each in bound['use'])}>")

        return " + ".join(map(show, bounds))

    def generics(self, *all_generics: Json) -> tuple[str, str]:
        """The parameter list and the `where` clause."""
        lifetimes, types, conditions = [], [], []
        for generics in all_generics:
            for parameter in generics["params"]:
                if "lifetime" in parameter["kind"]:
                    lifetimes.append(parameter["name"])
                elif not parameter["kind"]["type"]["is_synthetic"]:
                    types.append(f"{parameter['name']}: {self.bounds(parameter['kind']['type']['bounds'])}")
            for predicate in (each["bound_predicate"] for each in generics["where_predicates"]):
                conditions.append(f"{self.type(predicate['type'])}: {self.bounds(predicate['bounds'])}")
        return f"<{', '.join(lifetimes + types)}>" * bool(lifetimes + types), f" where {', '.join(conditions)}" * bool(conditions)

    @staticmethod
    def arguments_of(generics: Json) -> str:
        names = [parameter["name"] for parameter in generics["params"]]
        return f"<{', '.join(names)}>" * bool(names)
