"""A bf16 export from the fp32 one. Only the products with weights are rounded, as they take the time.

The first layer, the norms, attention and a transformer's residual sums stay in fp32. Rounding those too
saves nothing, and puts X-CLIP's features thirty times as far from the exact ones.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from features.backbones.files import BackboneFiles
from features.backbones.onnx_runtime import mean_cosine, open_session
from features.backbones.openvino_runtime import compile_network, open_compiled

MIN_COSINE = 0.999  # on noise, which tells a faulty runtime rather than a fine loss
PRODUCTS = ("Conv", "Gemm", "MatMul")
FUSED = ("Add", "Relu")  # between two rounded products these cost nothing, unless they are cast


def export_bf16(files: BackboneFiles) -> None:
    exact, export = files.export("fp32"), files.export("bf16")
    if obstacle := exact.obstacle():
        return export.rule_out(obstacle)
    noise = np.random.default_rng(0).integers(256, size=files.input_shape(1), dtype=np.uint8)
    try:
        compiled = compile_network(round_products(onnx.load(exact.path)).SerializeToString())
        found = open_compiled(compiled)(noise)
    except RuntimeError:
        return export.rule_out("OpenVINO cannot run it")
    if not mean_cosine(found, open_session(exact.path)(noise)) >= MIN_COSINE:
        return export.rule_out("bf16 gives other vectors")
    return export.write(compiled)


def round_products(network: onnx.ModelProto) -> onnx.ModelProto:
    """Every value keeps its name and type; one that has a bf16 twin is a cast, which may go unused."""
    graph = network.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    first_layer = next((node for node in graph.node if node.op_type == "Conv"), None)
    nodes: list[onnx.NodeProto] = []
    twins: dict[str, str] = {}
    made_rounded: set[str] = set()

    def cast(source: str, target: str, to: int) -> onnx.NodeProto:
        return helper.make_node("Cast", [source], [target], to=to)

    def twin_of(name: str) -> str:
        if name not in twins:
            twins[name] = twin = f"{name}/bf16"
            if name in weights:
                weights[name].CopyFrom(_rounded(weights[name], twin))
                nodes.insert(0, cast(twin, name, TensorProto.FLOAT))
            else:
                nodes.append(cast(name, twin, TensorProto.BFLOAT16))
        return twins[name]

    for node in graph.node:
        is_product = node.op_type in PRODUCTS and node.input[1] in weights and node != first_layer
        if is_product or (node.op_type in FUSED and made_rounded.issuperset(node.input)):
            node.input[:] = list(map(twin_of, node.input))
            name = node.output[0]
            node.output[0] = twins[name] = f"{name}/bf16"
            made_rounded.add(name)
            nodes += [node, cast(twins[name], name, TensorProto.FLOAT)]
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return network


def _rounded(tensor: TensorProto, name: str) -> TensorProto:
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    return numpy_helper.from_array(numpy_helper.to_array(tensor).astype(bfloat16), name)
