"""A fitted model as a selector of the caller's columns."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import TransformerTags
from sklearn.utils.validation import check_is_fitted

from fewest._arrays import Array, Mask
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import is_on_device, pick
from fewest.tables import Encoding
from fewest.tables.frames import Frame


class ColumnSelector(TransformerMixin):  # type: ignore[misc]
    support_: Mask
    selected_features_: Array
    _encoding: Encoding

    def transform(self, X: Any) -> Any:
        """The selected columns of X, unchanged. A data frame stays one."""
        check_is_fitted(self)
        owner, chosen, table = type(self).__name__, self.support_.nonzero()[0], Encoding.open(X)[0]
        if isinstance(table, Partitioned):
            self._encoding.locate(table, owner)
            return pick(X, chosen) if is_on_device(X) else X[:, chosen]
        if not isinstance(table, Frame):
            checked = self._encoding.of_table(table, owner)
            return (
                table.tocsr()
                if sparse.issparse(table)
                else table
                if isinstance(table, np.ndarray)
                else checked
            )[:, chosen]
        places = self._encoding.locate(table, owner)
        columns = (chosen if places is None else np.array(places)[chosen]).tolist()
        if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_dask_dataframe(X):
            return X.iloc[:, columns]
        if nw.dependencies.is_polars_lazyframe(X):
            import polars as pl

            return X.select(pl.nth(columns))
        if nw.dependencies.is_polars_dataframe(X):
            return type(X)([X.to_series(index) for index in columns])
        return X.select(columns)

    def get_support(self, indices: bool = False) -> Array:
        check_is_fitted(self)
        return self.support_.nonzero()[0] if indices else self.support_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the selected columns, or their entries in `input_features`."""
        check_is_fitted(self)
        encoding = self._encoding
        if input_features is None:
            return self.selected_features_.copy()
        given = np.asarray(input_features, dtype=object)
        if encoding.names is not None and list(map(str, given)) != encoding.names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != encoding.count:
            raise ValueError(
                f"input_features should have length equal to the {encoding.count} features, got {len(given)}."
            )
        return np.asarray(given[self.support_])

    def encode(self, X: Any) -> Any:
        """X as the numbers that `coef_` multiplies, whose columns `coef_names_` names."""
        check_is_fitted(self)
        return self._encoding.apply(X, type(self).__name__, self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags
