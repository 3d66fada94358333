"""`plot`: figures made with matplotlib. Import its modules only inside `style.drawing()`."""
