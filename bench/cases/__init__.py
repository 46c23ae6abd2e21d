"""The benchmark cases. `catalog` names them, and `meter` says what one looks like."""
