"""Every setting, with its default. The defaults are vCLIMB's; docs/configuration.md explains them."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def refuse_truth_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        """YAML reads `yes` and `off` as booleans, which would pass for 1 and 0."""
        if isinstance(value, bool) and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("it takes no true or false")
        return value


class DataConfig(Section):
    root: str = "data/ucf101"
    generate: Literal["shapes", "motion"] | None = None
    tasks: PositiveInt | None = None
    first_task: PositiveInt | None = None
    classes: PositiveInt | None = None
    class_order: Literal["seed"] | list[StrictInt] | list[str] | None = None
    class_order_seed: NonNegativeInt | None = None
    evaluate_on: Literal["test", "val"] = "test"
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.25


class ModelConfig(Section):
    backbone: str = "resnet34.tv_in1k"
    pretrained: bool | str = True
    activation: Literal["default", "quick_gelu"] = "default"
    freeze: str | None = None  # `none`, `all` or a layer's name; by default all, if the method trains nothing
    tail: Literal["none", "adapter", "temporal", "transformer"] = "none"
    tail_width: Annotated[int, Field(ge=4, le=4096, multiple_of=4)] = 128
    tokens: Literal["frames", "patches"] = "frames"
    text: bool = False
    temporal: Literal["tsn", "tsm", "descriptor", "subject", "scene"] = "tsn"
    scene: str | None = None
    segments: Annotated[int, Field(ge=1, le=256)] = 8
    keyframes: Annotated[int, Field(ge=1, le=256)] = 8
    size: Annotated[int, Field(ge=8, le=1024)] = 224
    bottleneck: Annotated[int, Field(ge=1, le=16384)] | None = None
    dropout: Fraction = 0.5
    head: Literal["growing", "fixed"] = "growing"
    cosine: bool = False
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


class AugmentConfig(Section):
    crop: Literal["multiscale", "centre", "pad", "whole"] = "multiscale"
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    flip: bool = True
    views: Annotated[int, Field(ge=1, le=1000)] = 1


class MemoryConfig(Section):
    size: NonNegativeInt = 2020
    unit: Literal["clips", "clips_per_class", "frames", "bytes"] = "clips"
    selector: str = "random"
    balance: Literal["class", "task"] = "class"
    frames: PositiveInt | Literal["all"] = 8
    frame_policy: str = "uniform"
    codec: Literal["auto", "h264", "jpeg", "webp", "raw"] = "auto"
    quality: Annotated[int, Field(ge=1, le=100)] | None = None
    alpha: Annotated[float, Field(gt=0, le=1)] = 1 / 3
    prefer: Literal["uncertain", "confident"] = "uncertain"
    strata: PositiveInt = 4
    pictures: ByteSize = ByteSize(500_000_000)

    @property
    def is_per_class(self) -> bool:
        return self.unit == "clips_per_class"

    @model_validator(mode="before")
    @classmethod
    def read_byte_size(cls, values: Any) -> Any:
        """`size: 50MB` also sets the unit."""
        size = values.get("size") if isinstance(values, dict) else None
        if isinstance(size, str) and size.strip().upper().endswith("B"):
            return values | {"size": int(TypeAdapter(ByteSize).validate_python(size)), "unit": "bytes"}
        return values


def _as_names(value: Any) -> Any:
    """Accept `im`, `im+ewc` and `none` as well as a list."""
    if value is None or value == "none":
        return []
    return [name.strip() for name in value.split("+")] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_as_names)]


class TrainConfig(Section):
    epochs: PositiveInt = 50
    first_task_epochs: PositiveInt | None = None
    batch_size: PositiveInt = 50
    accumulate: PositiveInt = 1
    replay_batch_size: PositiveInt | None = None
    drop_last: bool = True
    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: PositiveFloat = 1e-3
    backbone_lr: PositiveFloat | None = None
    warmup_epochs: NonNegativeFloat = 0
    momentum: Fraction = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    clip_norm: PositiveFloat | None = 20.0
    schedule: Literal["step", "cosine"] = "step"
    milestones: list[PositiveInt] = []
    lr_decay: PositiveFloat = 0.1
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    compile: Literal["auto", "cuda-graphs"] | bool = "auto"
    workers: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 300
    validate_every: PositiveInt | None = None
    loggers: Names = []
    tensorboard: bool = False

    def epochs_of(self, task: int) -> int:
        return self.first_task_epochs if task == 0 and self.first_task_epochs else self.epochs


class Config(Section):
    name: str = "run"
    output: str | None = None
    seed: NonNegativeInt = 0
    method: str = "icarl"
    regularizers: Names = []
    terms: dict[str, dict[str, Any] | None] = {}
    readout: str = "linear"
    readouts: dict[str, dict[str, Any] | None] = {}
    mirror_means: bool = False
    false_alarms: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    augment: AugmentConfig = AugmentConfig()
    memory: MemoryConfig = MemoryConfig()
    train: TrainConfig = TrainConfig()

    # The dotted keys that a file set for its own method, when an override has named a method.
    _inherited: frozenset[str] = frozenset()

    def identity(self) -> dict[str, Any]:
        """The settings that decide a run's result. A run may be resumed with any of the others changed."""
        operational = {"device", "compile", "workers", "checkpoint_seconds", "validate_every", "loggers", "tensorboard"}
        left_out: dict[str, Any] = dict.fromkeys(("name", "output", "false_alarms"), True)
        left_out |= {"data": {"root"}, "memory": {"pictures"}, "train": operational}
        return self.model_dump(mode="json", exclude=left_out)
