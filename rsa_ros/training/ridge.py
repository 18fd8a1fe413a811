"""Ridge regression from sums, which can be gathered a batch or a fold at a time."""

from __future__ import annotations

from torch import Tensor, linalg


def solve_ridge(squares: Tensor, products: Tensor, penalty: Tensor | float) -> Tensor:
    """`squares` is X'X and `products` X'y. The penalty is one number, or one for each feature."""
    squares = squares.double().clone()
    squares.diagonal().add_(penalty)
    return linalg.solve(squares, products.double()).to(products.dtype)
