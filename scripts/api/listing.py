"""Every item that users can reach, one to a line."""

from collections import Counter
from collections.abc import Iterator

from rustdoc import Item, Json, Workspace
from syntax import Printer, tagged

PUBLIC_CRATES = ["isoshard", "isoshard_data"]
STANDARD_CRATES = {"alloc", "core", "std"}
# Users name their items through our re-exports, so their major versions are part of the interface.
EXPORTED_CRATES = {"arrow", "bytemuck", "half", "mpi"}
# The other automatic traits, and those that the compiler adds to derived ones, are no promise.
AUTOMATIC_TRAITS = {"Send", "Sync"}
UNSTABLE_TRAITS = {"StructuralPartialEq", "TrivialClone"}


def is_hidden(entry: Json) -> bool:
    return any("doc(hidden)" in str(attribute) for attribute in entry["attrs"])


class Listing:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.paths: dict[Item, list[str]] = {}
        # What a signature takes or gives, although users cannot name it.
        self.leaks: set[str] = set()
        for crate in PUBLIC_CRATES:
            self.visit(workspace.root(crate), crate)
        for paths in self.paths.values():
            paths.sort(key=lambda path: ("::prelude::" in path, len(path), path))
        self.uses = Counter(paths[0].rpartition("::")[2] for paths in self.paths.values())

    def visit(self, item: Item, path: str) -> None:
        self.paths.setdefault(item, []).append(path)
        entry = self.workspace.get(item)
        for number in entry["inner"].get("module", {}).get("items", []) if entry else []:
            child = Item(item.crate, number)
            member = self.workspace.get(child)
            if is_hidden(member):
                continue
            if use := member["inner"].get("use"):
                if use["is_glob"]:
                    raise SystemExit(f"{path} exports by a glob, which could let anything out")
                target = self.workspace.definition(Item(item.crate, use["id"]))
                self.visit(target, f"{path}::{use['name']}")
            else:
                self.visit(child, f"{path}::{member['name']}")

    def printer(self, crate: str) -> Printer:
        def name(path: Json, is_in_bound: bool) -> str:
            item = self.workspace.definition(Item(crate, path["id"]))
            if item in self.paths:
                public = self.paths[item][0]
                short = public.rpartition("::")[2]
                return short if self.uses[short] == 1 else public
            home, *_, last = self.workspace.summary(item)["path"]
            if home in STANDARD_CRATES:
                return f"{home}::{last}" if self.uses[last] else str(last)
            if home.partition("_")[0] in EXPORTED_CRATES:
                return f"{home.partition('_')[0]}::{last}"
            if not is_in_bound:
                self.leaks.add(f"{home}::{last}")
            return f"…::{last}"

        return Printer(name)

    def lines(self) -> Iterator[str]:
        for item, (path, *others) in sorted(self.paths.items(), key=lambda pair: pair[1][0]):
            yield from self.item(item, path)
            yield from (f"use {path} as {other}" for other in others)

    def item(self, item: Item, path: str) -> Iterator[str]:
        entry, out = self.workspace.get(item), self.printer(item.crate)
        if entry is None:
            yield f"use {'::'.join(self.workspace.summary(item)['path'])} as {path}"
            return
        kind, inner = tagged(entry["inner"])
        if kind in ("struct", "enum", "trait", "type_alias"):
            named, where = path + out.parameters(inner["generics"]), out.clauses(inner["generics"])
        mark = "#[non_exhaustive] " * ("non_exhaustive" in entry["attrs"])
        match kind:
            case "module":
                yield f"mod {path}"
            case "function":
                yield out.function(path, inner)
            case "constant":
                yield f"const {path}: {out.type(inner['type'])}"
            case "proc_macro" | "macro":
                yield f"macro {path}"
            case "type_alias":
                yield f"type {named} = {out.type(inner['type'])}"
            case "struct":
                yield f"{mark}struct {named}{self.fields(item.crate, inner['kind'])}{where}"
            case "enum":
                yield f"{mark}enum {named}{where}"
                for variant in self.members(item.crate, inner["variants"]):
                    fields = self.fields(item.crate, variant["inner"]["variant"]["kind"])
                    mark = "#[non_exhaustive] " * ("non_exhaustive" in variant["attrs"])
                    yield f"{mark}variant {path}::{variant['name']}{fields}"
            case "trait":
                keyword = "unsafe trait" if inner["is_unsafe"] else "trait"
                yield f"{keyword} {out.bounded(named, inner['bounds'])}{where}"
                yield from sorted(self.associated(item.crate, inner["items"], path))
            case _:
                raise SystemExit(f"{path} is a {kind}, which cannot be listed yet")
        if kind in ("struct", "enum", "trait"):
            numbers = inner.get("impls", inner.get("implementations"))
            # The docs show one of `Jit`'s arities, but all are promised.
            blocks = [self.workspace.get(Item(item.crate, number)) for number in numbers]
            blocks = [it for it in blocks if not (is_hidden(it) and it["inner"]["impl"]["trait"])]
            yield from sorted(line for each in blocks for line in self.block(item.crate, each))

    def members(self, crate: str, numbers: list[int | None]) -> list[Json]:
        entries = [self.workspace.get(Item(crate, n)) for n in numbers if n is not None]
        return [entry for entry in entries if entry and not is_hidden(entry)]

    def fields(self, crate: str, kind: Json) -> str:
        _, shape = tagged(kind)
        if shape is None:
            return ""
        numbers = shape if isinstance(shape, list) else shape["fields"]
        shown = [
            f"{field['name']}: {self.printer(crate).type(field['inner']['struct_field'])}"
            for field in self.members(crate, numbers)
        ]
        has_more = (
            len(shown) < len(numbers) or numbers is not shape and shape["has_stripped_fields"]
        )
        return f" {{ {', '.join(shown + ['..'] * has_more)} }}"

    def associated(self, crate: str, numbers: list[int | None], owner: str) -> Iterator[str]:
        out = self.printer(crate)
        for member in self.members(crate, numbers):
            (kind, inner), name = tagged(member["inner"]), f"{owner}::{member['name']}"
            if kind == "function":
                yield out.function(name, inner) + ";" * (not inner["has_body"])
            elif kind == "assoc_const":
                yield f"const {name}: {out.type(inner['type'])}"
            else:
                name += out.parameters(inner["generics"])
                yield f"type {out.bounded(name, inner['bounds'])}"

    def is_public(self, crate: str, value: Json) -> bool:
        """Whether users can name all that a type or a trait is made of."""
        known = set(self.leaks)
        out = self.printer(crate)
        text = out.path(value) if "path" in value else out.type(value)
        self.leaks = known
        return "…" not in text

    def block(self, crate: str, entry: Json) -> Iterator[str]:
        block, out = entry["inner"]["impl"], self.printer(crate)
        trait, generics = block["trait"], block["generics"]
        if block["blanket_impl"] or not self.is_public(crate, block["for"]):
            return
        subject = out.type(block["for"])
        if trait is None:
            for line in self.associated(crate, block["items"], subject):
                context = out.parameters(generics) + out.clauses(generics)
                yield f"{line}  in impl{context}" if context else line
        elif block["is_synthetic"]:
            if trait["path"] in AUTOMATIC_TRAITS and not block["is_negative"]:
                yield f"impl {trait['path']} for {subject}"
        elif trait["path"] not in UNSTABLE_TRAITS and self.is_public(crate, trait | {"args": None}):
            head = f"impl{out.parameters(generics)} {out.path(trait)} for {subject}"
            yield head + out.clauses(generics)
