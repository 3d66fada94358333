"""The figures of `plot`, which matplotlib draws. Make them inside `style.drawing()`."""
