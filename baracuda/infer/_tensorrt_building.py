"""Building an engine from an ONNX model."""

from typing import Any

from baracuda._array.exchange import card_of
from baracuda._engine.engine import Engine
from baracuda.errors import ArgumentError, UnavailableError
from baracuda.infer import _tensorrt_library as library
from baracuda.infer._signature import as_profiles, listed
from baracuda.infer._sources import Source


def build(engine: Engine, source: Source, profiles: Any) -> bytes:
    trt = library.library_for_driver()
    card: Any = card_of(engine)
    with engine.lock:
        if engine.capture is not None:
            raise engine.capture.refusal()
        card.release_memory()  # the builder times its kernels in memory of its own
        return compile_model(trt, source, profiles)


def compile_model(trt: Any, source: Source, profiles: Any) -> bytes:
    """Return the engine, for the device whose context is current."""
    if not hasattr(trt, "Builder"):
        raise UnavailableError(
            f"{trt.__name__} runs engines, but cannot build one from an ONNX model; {library.INSTALL}, or load the "
            "model with device='cpu'"
        )
    logger = library.logger(trt)
    library.forget_complaints()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(source.data, source.path):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise library.UnreadableError(f"TensorRT could not read {source.title} as an ONNX model: {reasons}")

    tensors = [network.get_input(index) for index in range(network.num_inputs)]
    inputs = {each.name: library.describe(each.name, each.dtype, each.shape, each.is_shape_tensor) for each in tensors}
    varying = [name for name, each in inputs.items() if each.is_shape_tensor or -1 in (each.shape or ())]
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # which would round float32 products to 10 bits
    for ranges in as_profiles(profiles, inputs) or [{}]:
        if missing := [name for name in varying if name not in ranges]:
            raise ArgumentError(
                f"TensorRT needs bounds for {listed(missing)}: pass profiles={{name: (min, opt, max)}}, with three "
                "shapes, or for a shape tensor three lists of values"
            )
        profile = builder.create_optimization_profile()
        for name, bounds in ranges.items():
            with library.refusing(f"TensorRT refused the bounds {tuple(bounds)} for {name!r}"):
                (profile.set_shape_input if inputs[name].is_shape_tensor else profile.set_shape)(name, *bounds)
        if ranges and config.add_optimization_profile(profile) < 0:
            raise library.failure(f"TensorRT refused the profile {ranges}")
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise library.failure(f"TensorRT could not build an engine from {source.title}")
    return bytes(plan)
