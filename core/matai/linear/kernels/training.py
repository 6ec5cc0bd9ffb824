"""The training set that a linear classifier's kernel reads, and loading it with a fold."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, call, helper, kernel, offset_pointer
from matai.linear.kernels.columns import ColumnFit
from matai.linear.kernels.encoding import RowEncoder
from matai.linear.kernels.rows import RowMatrix


class TrainingSet(Struct):
    """Encoded rows with their classes, and the array for the model that is fitted to them."""

    matrix: RowMatrix
    y: Ints
    weights: Floats
    class_count: int
    # Set by `count_classes`: the weight by class, the classes that have any, and the inverse map.
    class_weights: Floats
    observed_count: int
    observed_classes: Longs
    observed_codes: Longs
    # Coefficients `[column, output]`, with the intercepts last.
    solution: Floats
    output_count: int
    cancel_flag: Ints


@helper
def count_classes(training: TrainingSet) -> None:
    """Set the class weights and the observed classes of `training`."""
    for code in range(training.class_count):
        training.class_weights[code] = 0.0
    for row in range(training.matrix.row_count):
        training.class_weights[training.y[row]] += training.weights[row]
    count = 0
    for code in range(training.class_count):
        training.observed_codes[code] = count
        if training.class_weights[code] > 0:
            training.observed_classes[count] = code
            count += 1
    training.observed_count = count


class FoldLoader(Struct):
    # All rows of a batch, as `table[feature, row]`, and their classes.
    table: Floats
    row_count: int
    y: Ints
    columns: ColumnFit
    row_encoder: RowEncoder
    training: TrainingSet
    fit_columns_address: int
    encode_rows_address: int


@kernel
def load_fold(loader: FoldLoader, row_indices: Ints, count: int) -> None:
    """Fit a design to the `count` rows at `row_indices`, and encode them as the training set."""
    columns = loader.columns
    training = loader.training
    for feature in range(columns.feature_count):
        source = offset_pointer(loader.table, feature * loader.row_count)
        target = offset_pointer(columns.values, feature * count)
        for row in range(count):
            target[row] = source[row_indices[row]]
        columns.offsets[feature + 1] = (feature + 1) * count
    for row in range(count):
        columns.fractions[row] = 1 / count
        training.y[row] = loader.y[row_indices[row]]
    call(loader.fit_columns_address, columns)
    loader.row_encoder.encoder.column_count = columns.column_count
    training.matrix.row_count = count
    call(loader.encode_rows_address, loader.row_encoder, columns.values, training.matrix)
