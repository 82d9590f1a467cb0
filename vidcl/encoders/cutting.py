"""Cutting any backbone in two after a named layer.

torch.fx records the calls that lead to and from the layer. It treats every other module as a closed box, so only
the `forward` of the layer's own ancestors must be traceable. Both halves keep the weights' names.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn

from vidcl.errors import InputError, suggestion

Sample = Callable[[int], torch.Tensor]  # an input of so many clips
_VARIES = object()


class _OneInput(nn.Module):
    """Hides a backbone's optional arguments, which tracing would take for inputs."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.backbone(pixels)


def _half(
    root: nn.Module, given: fx.Node, nodes: list[fx.Node], result: fx.Node, known: dict[fx.Node, Any]
) -> nn.Module:
    """The module that computes `result` from `given` by way of `nodes`. The `known` nodes are replaced by values."""
    graph = fx.Graph()
    copies = known | {given: graph.placeholder("inputs")}

    def copy_of(node: fx.Node) -> Any:
        if node not in copies:
            if node.op == "placeholder":
                raise ValueError("a connection passes it by")
            copies[node] = graph.node_copy(node, copy_of)
            if node.op in ("call_module", "get_attr"):
                copies[node].target = str(node.target).removeprefix("backbone.")
        return copies[node]

    for node in nodes:
        copy_of(node)
    graph.output(copy_of(result))
    half, saved = fx.GraphModule(root, graph), root.state_dict()
    for name in half.state_dict().keys() - saved.keys():  # fx would save constants, which differ between versions
        owner, _, attribute = name.rpartition(".")
        half.get_submodule(owner).register_buffer(attribute, half.get_buffer(name), persistent=False)
    return half


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple | list) else isinstance(value, int | float | None)


class _Undecided(Exception):
    def __init__(self, node: fx.Node) -> None:
        self.node = node


class _Tracer(fx.Tracer):
    """Frames have one size, so whatever depends on that size alone is worked out on samples, and then fixed."""

    def __init__(self, target: str, sample: Sample) -> None:
        super().__init__()
        self.target, self._sample = target, sample
        self._answers: list[bool] = []

    def is_leaf_module(self, module: nn.Module, qualified_name: str) -> bool:
        return not self.target.startswith(f"{qualified_name}.")

    def to_bool(self, obj: fx.Proxy) -> bool:
        if not self._answers:
            raise _Undecided(obj.node)
        return self._answers.pop(0)

    def whole_graph(self, root: nn.Module) -> list[fx.Node]:
        """No module can be run while it is traced, so each branch takes a trace of its own to decide."""
        decided: list[bool] = []
        while True:
            self._answers = list(decided)
            try:
                return list(self.trace(root).nodes)
            except _Undecided as branch:
                value = self.constants(root, list(self.graph.nodes)).get(branch.node, _VARIES)
                if value is _VARIES:
                    raise ValueError("its code branches on the data") from None
                decided.append(bool(value))

    @torch.no_grad()
    def constants(self, root: nn.Module, nodes: list[fx.Node]) -> dict[fx.Node, Any]:
        """The values of those of `nodes` that are plain numbers, and the same for any batch."""
        runs = []
        for clips in (1, 2):
            interpreter = fx.Interpreter(root, garbage_collect_values=False, graph=nodes[0].graph)
            interpreter.env = {nodes[0]: self._sample(clips)}
            for node in nodes[1:]:
                interpreter.env[node] = interpreter.run_node(node)
            runs.append({node: value for node, value in interpreter.env.items() if _is_plain(value)})
        return {node: value for node, value in runs[0].items() if runs[1].get(node, _VARIES) == value}


def _cut(backbone: nn.Module, layer: str, sample: Sample) -> tuple[nn.Module, nn.Module]:
    root, tracer = _OneInput(backbone).eval(), _Tracer(f"backbone.{layer}", sample)
    given, *nodes, output = tracer.whole_graph(root)
    for name, constant in vars(root).items():  # tensors that the code made as it was traced
        if isinstance(constant, torch.Tensor):
            backbone.register_buffer(name, constant, persistent=False)
    calls = [place for place, node in enumerate(nodes) if node.op == "call_module" and node.target == tracer.target]
    if not calls:
        raise ValueError(f"it is never called itself; try a layer in it, such as '{layer}.0'")
    before, after = nodes[: calls[-1] + 1], nodes[calls[-1] + 1 :]
    later = {*after, output}
    passed_by = any(node.op != "get_attr" and later & node.users.keys() for node in before[:-1])
    known = tracer.constants(root, [given, *before]) if passed_by else {}
    front = _half(backbone, given, before, before[-1], {})
    back = _half(backbone, before[-1], after, output.all_input_nodes[0], known)
    if set(front.parameters()) & set(back.parameters()):
        raise ValueError("it uses the same weights on both sides")
    return front, back


def cut_after(backbone: nn.Module, layer: str, sample: Sample) -> tuple[nn.Module, nn.Module]:
    """The backbone up to and including `layer`, and the rest of it."""
    names = [name for name, _ in backbone.named_modules() if name]
    if layer not in names:
        shallow = [name for name in names if name.count(".") <= max(layer.count("."), 1)]
        raise InputError(
            f"model.freeze must be none, all or a layer of the backbone, not '{layer}'. {suggestion(layer, shallow)}"
        )
    try:
        return _cut(backbone, layer, sample)
    except Exception as error:  # tracing runs the backbone's own code on stand-ins for tensors
        raise InputError(f"The backbone cannot be cut at '{layer}' ({error}). Name a whole block or stage.") from error
