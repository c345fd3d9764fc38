"""The public interface as text. At a release, `python -m tests.interface.surface` pins it."""

import inspect
import re
import subprocess
from pathlib import Path

import etendue
from tests.support import PROGRAM

HERE = Path(__file__).parent
HEADERS = HERE.parents[1] / "include" / "etendue"


def split_declarations(code):
    """Each declaration of some C++, as its text and the body in braces that ends it, if any."""
    depth = start = opened = 0
    for at, letter in enumerate(code):
        depth += (letter in "({") - (letter in ")}")
        if letter == "{" and depth == 1:
            opened = at
        elif letter == ";" and depth == 0:
            yield code[start:at].strip(), None
            start = at + 1
        elif letter == "}" and depth == 0:
            head = code[start:opened].strip()
            if re.search(r"(^|> )(namespace|struct|class|enum)\b|(\)|const|final|override)$", head):
                yield head, code[opened + 1 : at]
                start = at + 1


def declarations(code, scope):
    for text, body in split_declarations(code):
        if body is None or not re.search(r"(^|> )(namespace|struct|class|enum)\b", text):
            if text:
                yield f"{scope}: {re.sub(r'[)] : .*', ')', text)}"  # Less any initialisers.
        elif text.startswith("enum"):
            yield from (f"{scope}: {text}: {name}" for name in re.findall(r"\w+", body))
        elif text.startswith("namespace"):
            yield from () if text.endswith("detail") else declarations(body, scope)
        else:
            yield f"{scope}: {text}"
            name = re.findall(r"(?:struct|class) (\w+)", text)[-1]
            yield from declarations(body.replace("public:", "").split("private:")[0], name)


def cpp():
    for header in sorted(HEADERS.glob("*.hpp")):
        code = re.sub(r"//.*|/\*.*?\*/|^#.*", "", header.read_text(), flags=re.MULTILINE)
        yield from declarations(" ".join(code.split()).replace("( ", "("), header.name)


def python():
    for name in (name for name in dir(etendue) if not name.startswith("_")):
        thing = getattr(etendue, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{name}: a kind of {thing.__base__.__name__}"
            continue
        yield name
        parameters = inspect.signature(thing).parameters
        for each in parameters.values():
            how = "keyword" if each.kind == each.KEYWORD_ONLY else "place or keyword"
            yield f"{name}: {each.replace(annotation=each.empty)}, by {how}"
        if inspect.isclass(thing):
            yield from (f"{name}.{m}" for m in dir(thing) if m[0] != "_" and m not in parameters)


def commands():
    def entries(*command):
        text = subprocess.check_output([PROGRAM, *command, "--help"], text=True)
        # A command or a flag with what it takes, and its default.
        found = re.findall(
            r"^  (\S+(?: \S+)*?)(?:  |$)(.*)", text.split("Example")[0], re.MULTILINE
        )
        return [" ".join([name, *re.findall(r"\(default: \S+\)", rest)]) for name, rest in found]

    for entry in entries():
        yield entry
        if not entry.startswith("-"):
            yield from (f"{entry} {flag}" for flag in entries(entry))


def is_served(pinned, found):
    """Whether `found` has that line, perhaps with more parameters that have defaults.

    A header serves what those that it includes do.
    """
    scope, _, declaration = pinned.partition(": ")
    if scope.endswith(".hpp") and pinned not in found:
        included = re.findall(r'#include "etendue/(.*)"', (HEADERS / scope).read_text())
        if any(is_served(f"{header}: {declaration}", found) for header in included):
            return True
    head, _, tail = pinned.rpartition(")")
    longer = re.compile(re.escape(head) + r"(, (?:[^=,<]|<[^=]*>)+ = [^,]+)+\)" + re.escape(tail))
    return pinned in found or bool(head and any(map(longer.fullmatch, found)))


SURFACES = {"cpp": cpp, "python": python, "commands": commands}

if __name__ == "__main__":
    for name, surface in SURFACES.items():
        (HERE / f"{name}.txt").write_text("".join(f"{line}\n" for line in surface()))
