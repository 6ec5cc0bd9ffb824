"""The settings of an experiment file, and their validation."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from matai.base.errors import SpecError, quote_text, suggest_name


def _ensure_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _convert_to_text(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    return str(value) if isinstance(value, bool | int | float) else value


def _convert_column_key(value: Any) -> Any:
    return value if type(value) is int else _convert_to_text(value)


Text = Annotated[str, BeforeValidator(_convert_to_text)]
ColumnKey = Annotated[StrictInt | str, BeforeValidator(_convert_column_key)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
EnsureList = BeforeValidator(_ensure_list)


class DatasetSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Text = Field(description="A file or a glob, relative to the experiment file.")
    name: Text | None = Field(None, description="Its name in tables. By default, the file's stem.")
    target: ColumnKey | None = Field(
        None, description="The column to predict. By default, the last."
    )
    ignore: Annotated[list[ColumnKey], EnsureList] = Field(
        [], description="Columns to exclude from the features."
    )
    keep: Annotated[list[ColumnKey], EnsureList] = Field(
        [], description="Columns to store beside the predictions, such as an identifier."
    )
    task: Literal["classification", "regression"] | None = Field(
        None, description="By default, the target's type decides."
    )
    positive: Text | None = Field(None, description="The positive class, or `rarer`.")
    test: Text | None = Field(None, description="A file to test on, in place of resampling.")
    splitter: Any = Field(None, description="A splitter for this dataset alone.")
    types: dict[ColumnKey, str] = Field(
        {}, description="By column: numeric, nominal, ordinal, string, date."
    )
    weight: ColumnKey | None = Field(None, description="A column of relative weights.")
    count: ColumnKey | None = Field(
        None, description="A column of how many cases each row stands for."
    )
    group: ColumnKey | None = Field(
        None, description="A column whose rows stay together in every fold, or duplicates."
    )
    costs: dict[Text, dict[Text, Any]] | None = Field(
        None, description="By actual and then predicted class. Other errors cost 1."
    )
    missing: Annotated[list[Text], EnsureList] = Field([], description="More missing-value codes.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    separator: str | None = Field(None, description="The field delimiter.")
    sheet: Text | None = Field(None, description="The Excel sheet to read.")
    encoding: Text | None = Field(None, description="The text encoding.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in text files.")

    def to_read_options(self) -> dict[str, Any]:
        """Return the settings that `matai.load` takes, as keyword arguments."""
        return self.model_dump(exclude={"path", "name", "positive", "test", "splitter", "keep"})


class ExperimentSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: Text | None = Field(None, description="Names the report and the output directory.")
    seed: StrictInt = Field(1, description="The random seed of the folds and of every fit.")
    datasets: Annotated[list[Any], EnsureList] = Field(
        min_length=1, description="Paths or mappings."
    )
    learners: Annotated[list[Any], EnsureList] = Field(
        [], description="What to compare. By default, a standard set."
    )
    filters: Annotated[list[Any], EnsureList] = Field(
        [], description="Applied before every learner's own filters."
    )
    baseline: Text | None = Field(None, description="A learner's label. By default, the first.")
    splitter: Any = Field(None, description="By default, ten repeats of ten stratified folds.")
    evaluators: Annotated[list[Any], EnsureList] = Field(
        [], description="By default accuracy, or rmse for a numeric target."
    )
    positive: Text | None = Field(None, description="The positive class, or `rarer`.")
    learning_curve: Annotated[list[PositiveFraction], EnsureList] = Field(
        [], description="Fractions of each fold's training rows to fit as well."
    )
    timeout: float | None = Field(None, gt=0, le=1e7, description="A fit's time limit in seconds.")


def validate_settings[Settings: BaseModel](
    settings_class: type[Settings], values: object
) -> Settings:
    """Return the mapping `values` as an instance of `settings_class`, or raise a SpecError."""
    if not isinstance(values, Mapping):
        required = [
            name for name, field in settings_class.model_fields.items() if field.is_required()
        ]
        raise SpecError(
            f"Expected a mapping with {' and '.join(f'`{name}:`' for name in required)}."
        )
    for key in values:
        if key not in settings_class.model_fields:
            suggestion = suggest_name(key, settings_class.model_fields)
            message = f"There is no setting {quote_text(key)}. {suggestion}"
            if key in DatasetSettings.model_fields:
                message = f"`{key}` belongs to a dataset, as in {{path: data.csv, {key}: ...}}."
            raise SpecError(message, (key,))
    try:
        return settings_class.model_validate(
            {key: value for key, value in values.items() if value is not None}
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        name = str(first_error["loc"][0])
        description = settings_class.model_fields[name].description
        if first_error["type"] in ("missing", "too_short"):
            raise SpecError(
                f"`{name}` is missing or empty. Add it. {description}", (name,)
            ) from None
        requirement = first_error["msg"].replace("Input should", "should")
        message = f"`{name}` {requirement}, not {quote_text(first_error['input'])}. {description}"
        raise SpecError(message, first_error["loc"]) from None
