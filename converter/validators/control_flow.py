"""Rules for WHILE and IF, and for the calls between subgraphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from converter.errors import Finding, Severity
from converter.ir import Graph, Node, Value, compatible, format_type

_Problem = tuple[str, str, Severity]
_Side = tuple[str, Sequence[Value | None]]
# The subgraphs that an op cannot do without. A file that leaves one out would name subgraph 0, by default.
_ROLES = {
    **dict.fromkeys(("WHILE", "STABLEHLO_WHILE"), ("cond", "body")),
    **dict.fromkeys(("STABLEHLO_REDUCE", "STABLEHLO_REDUCE_WINDOW"), ("body",)),
    "IF": ("then", "else"),
    "CALL": ("callee",),
    "CALL_ONCE": ("init",),
    "STABLEHLO_COMPOSITE": ("decomposition",),
    "STABLEHLO_SCATTER": ("update",),
    "STABLEHLO_SORT": ("comparator",),
}


def check_control_flow(labels: dict[Graph, str]) -> Iterator[Finding]:
    callers = {}
    for graph, label in labels.items():
        for position, node in enumerate(graph.nodes):
            if node.subgraphs:
                callers[graph] = label
            if node.op in _ROLES:
                for code, message, severity in _check_node(node):
                    yield Finding(code, message, severity, label, f"op {position} {node.label}")
    yield from _check_recursion(callers)


def _check_node(node: Node) -> Iterator[_Problem]:
    prefix = node.op.lower()
    if absent := [role for role in _ROLES[node.op] if role not in node.subgraphs]:
        yield "missing-subgraph", f"it names no {' and no '.join(absent)} subgraph", "error"
    elif node.op not in ("WHILE", "IF"):
        return
    elif None in node.inputs:
        yield f"{prefix}-count", f"input {node.inputs.index(None)} is omitted", "error"
    # The importer has reported a subgraph that is out of range.
    elif all(graph.missing_index is None for graph in node.subgraphs.values()):
        yield from _check_while(node) if node.op == "WHILE" else _check_if(node)


def _check_while(node: Node) -> Iterator[_Problem]:
    cond, body = node.subgraphs["cond"], node.subgraphs["body"]
    if cond is body:
        yield "while-same-subgraph", "cond and body are the same subgraph", "error"
    sides: list[_Side] = [
        ("WHILE input", node.inputs),
        ("WHILE output", node.outputs),
        ("cond input", cond.inputs),
        ("body input", body.inputs),
        ("body output", body.outputs),
    ]
    yield from _match("while", sides)
    if len(cond.outputs) != 1:
        yield "while-cond-output", f"expected cond to have 1 output, found {len(cond.outputs)}", "error"
    elif cond.outputs[0].dtype != "BOOL" or not (
        cond.outputs[0].shape == () or compatible(cond.outputs[0].shape, (1,))
    ):
        found = format_type(cond.outputs[0].dtype, cond.outputs[0].shape)
        yield "while-cond-output", f"cond output 0: expected bool[] or bool[1], found {found}", "error"


def _check_if(node: Node) -> Iterator[_Problem]:
    condition = node.inputs[0] if node.inputs else None
    if condition is None:
        yield "if-condition", "it has no condition", "error"
        return
    if condition.dtype != "BOOL" or any(dim >= 0 and dim != 1 for dim in condition.shape or ()):
        found = format_type(condition.dtype, condition.shape)
        yield "if-condition", f"input 0: expected a bool of one element, found {found}", "error"
    then, otherwise = node.subgraphs["then"], node.subgraphs["else"]
    yield from _match(
        "if", [("IF operand", node.inputs[1:]), ("then input", then.inputs), ("else input", otherwise.inputs)]
    )
    # The branches may differ in a dim that the IF leaves open.
    for name, branch in (("then output", then), ("else output", otherwise)):
        yield from _match("if", [("IF output", node.outputs), (name, branch.outputs)])


def _match(prefix: str, sides: list[_Side]) -> Iterator[_Problem]:
    """Every list of values must agree with every other, since two may differ in a dim that a third leaves open."""
    first, count = sides[0][0], len(sides[0][1])
    for name, values in sides[1:]:
        if len(values) != count:
            yield f"{prefix}-count", f"expected {count} {name}s, one for each {first}, found {len(values)}", "error"
    sides = [side for side in sides if len(side[1]) == count]
    for position in range(count):
        if len({(value.dtype, value.shape) for _, values in sides if (value := values[position])}) == 1:
            continue
        reported = set()
        for (known_name, known), (name, values) in combinations(sides, 2):
            expected, found = known[position], values[position]
            assert expected and found
            if name in reported or known_name in reported:
                continue
            if expected.dtype != found.dtype or not compatible(expected.shape, found.shape):
                reported.add(name)
                message = (
                    f"{name} {position}: expected {format_type(expected.dtype, expected.shape)}, as in "
                    f"{known_name} {position}, found {format_type(found.dtype, found.shape)}"
                )
                yield f"{prefix}-type", message, "error"


def _check_recursion(labels: dict[Graph, str]) -> Iterator[Finding]:
    """`labels` has the graphs that call any."""
    finished: set[Graph] = set()
    for root in labels:
        path = {} if root in finished else {root: root.callees()}
        while path:
            graph = next(reversed(path))
            callee = next(path[graph], None)
            if callee is None:
                finished.add(path.popitem()[0])
            elif callee in path:
                message = "it calls itself" if callee is graph else f"it reaches itself through {labels[graph]}"
                yield Finding("recursive-subgraph", message, "error", labels[callee])
            elif callee in labels and callee not in finished:
                path[callee] = callee.callees()
